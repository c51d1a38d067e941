// Builds the operators of a subgraph in order, once for each place that calls it.
#pragma once

#include <map>
#include <set>
#include <unordered_map>
#include <vector>

#include "compiler/frontends/tflite/field_reads.h"
#include "compiler/frontends/tflite/idle_operators.h"
#include "compiler/frontends/tflite/model_file.h"
#include "compiler/frontends/tflite/variables.h"

namespace partita::tflite {

// What a tensor of the file stands for.
struct Slot {
  Value value;        // as stored, so still quantized; the real part of a complex tensor
  Value imaginary;    // of a complex tensor
  int variable = -1;  // of a resource, which has no value
};
using Slots = std::vector<Slot>;

// The tensors of one call of a subgraph.
struct Frame {
  int subgraph = 0;
  std::unordered_map<int, Slot> slots;
};

class Importer {
 public:
  // Adds a source node for each operator that the subgraph `entry` can reach.
  Importer(Graph& graph, const ModelFile& file, const FieldReads& reads, int entry);

  Graph& graph() const { return graph_; }
  const ModelFile& file() const { return file_; }
  Variables& variables() { return variables_; }
  NodeId currentNode() const { return callers_.back(); }
  bool isInEntry() const { return callers_.size() == 1; }
  // The iteration numbers of the loops being built, outermost first.
  Values& iterations() { return iterations_; }

  // Builds what the entry's CALL_ONCE operators call.
  void initializeVariables();
  Frame build(int subgraph, const Slots& arguments, const OperatorSet& skipped = {});
  // Builds a subgraph and gives its outputs.
  Slots call(int subgraph, const Slots& arguments);
  Slot lookUp(Frame& frame, int tensor);
  // Comes last, since a tensor's fields are read by the operators that use it.
  void refuseUnreadTensors() const;

 private:
  void buildOperator(Frame& frame, const schema::Operator& op, NodeId id);
  void bind(Frame& frame, int tensor, Slot slot);

  Graph& graph_;
  const ModelFile& file_;
  const FieldReads& reads_;
  int entry_;
  Variables variables_;
  std::map<int, NodeId> firstNodes_;           // by subgraph
  std::set<std::pair<int, int>> usedTensors_;  // subgraph and index
  std::vector<NodeId> callers_;
  Values iterations_;
  int64_t operatorsLeft_ = 0;
};

}  // namespace partita::tflite
