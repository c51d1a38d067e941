#include "compiler/frontends/onnx/operators/table.h"

#include <map>

#include "compiler/frontends/onnx/onnx.h"

namespace partita::onnx {
namespace {

struct Entry {
  std::string_view family;
  Operator definition;
};
// By domain and name.
using Table = std::map<std::pair<std::string_view, std::string_view>, Entry>;

Table buildTable() {
  Table table;
  const auto add = [&](std::string_view domain, std::string_view family, const Operators& list) {
    for (const Operator& each : list) table[{domain, each.name}] = {family, each};
  };
  add(kDefaultDomain, "activations", activationOperators());
  add(kDefaultDomain, "arithmetic", arithmeticOperators());
  add(kDefaultDomain, "attention", attentionOperators());
  add(kDefaultDomain, "attention", linearAttentionOperators());
  add(kDefaultDomain, "control flow", controlFlowOperators());
  add(kDefaultDomain, "convolution", convolutionOperators());
  add(kDefaultDomain, "indexing", indexingOperators());
  add(kDefaultDomain, "linear algebra", linearAlgebraOperators());
  add(kDefaultDomain, "movement", movementOperators());
  add(kDefaultDomain, "normalization", normalizationOperators());
  add(kDefaultDomain, "pooling", poolingOperators());
  add(kDefaultDomain, "quantization", packedWeightOperators());
  add(kDefaultDomain, "quantization", packingOperators());
  add(kDefaultDomain, "quantization", quantizationOperators());
  add(kDefaultDomain, "random", randomOperators());
  add(kDefaultDomain, "recurrent", recurrentOperators());
  add(kDefaultDomain, "reductions", reductionOperators());
  add(kDefaultDomain, "resizing", resizeOperators());
  add(kDefaultDomain, "sampling", samplingOperators());
  add(kDefaultDomain, "sequences", sequenceOperators());
  add(kDefaultDomain, "shapes", shapeOperators());
  add(kDefaultDomain, "signal", signalOperators());
  add(kDefaultDomain, "statistics", statisticsOperators());
  add(kDefaultDomain, "values", valueOperators());
  add("ai.onnx.ml", "features", mlFeatureOperators());
  add("ai.onnx.ml", "linear models", mlModelOperators());
  add("ai.onnx.ml", "trees", mlTreeOperators());
  add("ai.onnx.preview", "attention", flexAttentionOperators());
  add("com.microsoft", "attention", microsoftAttentionOperators());
  add("com.microsoft", "fused", microsoftFusedOperators());
  add("com.microsoft", "quantization", microsoftQuantizedOperators());
  // These were there before the standard took them up.
  for (const std::string_view name : {"GridSample", "Trilu"}) {
    table[{"com.microsoft", name}] = table.at({kDefaultDomain, name});
  }
  return table;
}

const Table& table() {
  static const Table built = buildTable();
  return built;
}

}  // namespace

Items Operator::import(const Node& node) const {
  if (const auto* single = std::get_if<0>(&function)) return {{(*single)(node)}};
  if (const auto* several = std::get_if<1>(&function)) return asItems((*several)(node));
  return std::get<2>(function)(node);
}

const Operator* findOperator(std::string_view domain, std::string_view name) {
  const auto found = table().find({domain, name});
  return found == table().end() ? nullptr : &found->second.definition;
}

std::vector<SourceOperator> operators() {
  std::vector<SourceOperator> list;
  for (const auto& [key, entry] : table()) {
    list.push_back({std::string(key.first), std::string(key.second), std::string(entry.family),
                    entry.definition.needs});
  }
  return list;
}

}  // namespace partita::onnx
