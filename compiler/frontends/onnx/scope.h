// Imports the nodes of one graph, subgraph or function call, and holds what its names stand for.
#pragma once

#include <map>
#include <span>
#include <tuple>
#include <unordered_map>

#include "compiler/frontends/onnx/node.h"
#include "compiler/frontends/onnx/tensor_reader.h"

namespace partita::onnx {

// For messages.
std::string placeOf(const NodeProto& node);

// What all the scopes of one model share.
struct ModelImport {
  ModelImport(Graph& graph, const ModelProto& proto, const SourceFile& file);

  // The model's own function that a node calls, or null.
  const FunctionProto* functionFor(const NodeProto& node) const;

  Graph& graph;
  const ModelProto& proto;
  TensorReader tensors;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionProto*>
      functions;
  // The nodes inside a function have none: they count as the node that calls it.
  std::unordered_map<const NodeProto*, NodeId> nodeIds;
  // Calls and unrolled loops import a node many times, and each counts against the limit.
  int64_t importedNodes = 0;
  uint64_t unseededStreams = 0;
};

// Thrown by an If or a Squeeze whose result has one rank if `decider` is 1, and else another.
struct UndecidedRank {
  Dim decider;
};

class Scope {
 public:
  explicit Scope(ModelImport& model);

  ModelImport& model() const { return model_; }
  Graph& graph() const { return model_.graph; }
  int64_t opset(std::string_view domain) const;
  const Item& lookUp(std::string_view name) const;
  // What an attribute reference in a function's body stands for, or null.
  const AttributeProto* callersAttribute(std::string_view name) const;
  // The int64 iteration numbers of the enclosing loops.
  const Values& iterations() const { return iterations_; }
  NodeId currentNode() const { return current_; }
  // Whether to take a decider for 1, once a node has thrown UndecidedRank for it.
  std::optional<bool> takesForOne(const Dim& decider) const;

  // The elements of an integer tensor as dimensions. One that only the run knows becomes a symbol,
  // the same each time. With negative bounds, which positions have, it is clamped to them; a size
  // outside its bounds fails the run.
  std::vector<Dim> dimsOf(Value values, Bounds bounds);

  void define(std::string_view name, Item item);

  struct Results {
    Items items;
    // For each: the axes that it lacks in a run in which their size is 1.
    std::vector<Ints> squeezedAxes;
  };
  // Imports a graph whose inputs are defined. Only the main graph's results have squeezed axes.
  Results importGraph(const GraphProto& proto);
  // Imports a subgraph, which sees this scope's names. A loop's body gives its `iteration`.
  Items call(const GraphProto& body, const Items& arguments, Value iteration = {});

 private:
  Scope inner();
  Items callFunction(const FunctionProto& function, const Node& caller);
  void importNode(const NodeProto& proto);
  Results importNodes(std::span<const NodeProto> nodes, const GraphProto& proto);
  bool accepts(std::span<const NodeProto> nodes, const Dim& decider, bool isOne);
  std::optional<Results> importBothRanks(std::span<const NodeProto> nodes, const GraphProto& proto,
                                         const Dim& decider);
  Dim dimOf(Value vector, int64_t index, Bounds bounds);

  ModelImport& model_;
  const Scope* outer_ = nullptr;
  const FunctionProto* function_ = nullptr;
  const Node* caller_ = nullptr;
  int depth_ = 0;
  int rankBranches_ = 0;  // how many times over the nodes are being imported for both ranks
  NodeId current_ = 0;
  Values iterations_;
  std::unordered_map<std::string_view, Item> items_;
  std::map<std::tuple<void*, int64_t, int64_t>, Dim> boundDims_;
  std::vector<std::pair<Dim, bool>> takenForOne_;
};

}  // namespace partita::onnx
