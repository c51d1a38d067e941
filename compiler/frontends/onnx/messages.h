// The parts of onnx.proto that inference needs, under their own names. Text views the file.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "compiler/frontends/model_inputs.h"

namespace partita::onnx {

inline constexpr std::string_view kDefaultDomain = "ai.onnx";

using Names = std::vector<std::string_view>;
using Opsets = std::map<std::string_view, int64_t>;

// TensorReader decodes the message when the tensor is needed.
struct TensorProto {
  std::string_view name;
  std::string_view message;
  bool isSparse = false;
};

struct ValueInfoProto {
  std::string_view name;
  std::string_view kind = "tensor";  // or "sequence", "map", "optional", ...
  int64_t elementType = 0;
  std::optional<std::vector<DeclaredDim>> shape;
};

struct GraphProto;

// A single number or string is a list of one.
struct AttributeProto {
  std::string_view name;
  std::string_view reference;  // in a function, the caller's attribute that this stands for
  Ints integers;
  std::vector<double> reals;
  Names texts;
  std::optional<TensorProto> tensor;
  std::shared_ptr<const GraphProto> graph;
};

struct NodeProto {
  std::string_view name, op, overload;
  std::string_view domain = kDefaultDomain;
  Names inputs, outputs;
  std::vector<AttributeProto> attributes;
};

struct GraphProto {
  std::vector<ValueInfoProto> inputs, outputs;
  std::vector<TensorProto> initializers;
  // Once `keepNeededNodes` has run: those that the outputs need, in an order in which they can run.
  std::vector<NodeProto> nodes;
  std::vector<NodeProto> unusedNodes;
};

struct FunctionProto {
  std::string_view name, overload;
  std::string_view domain = kDefaultDomain;
  Opsets opsets;
  std::vector<AttributeProto> defaults;
  GraphProto body;
};

struct ModelProto {
  Opsets opsets;
  GraphProto graph;
  std::vector<FunctionProto> functions;
};

// The main graph gets the outputs that `options` add and keep. They must outlive the result.
ModelProto parseModel(std::string_view message, const ImportOptions& options);
TensorProto parseTensor(std::string_view message);

}  // namespace partita::onnx
