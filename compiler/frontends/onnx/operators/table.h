// The operators that the frontend knows. Each family's file ends in its own part of the table.
#pragma once

#include <string_view>
#include <variant>
#include <vector>

#include "compiler/frontends/onnx/node.h"

namespace partita::onnx {

struct Operator {
  std::string_view name;
  // Gives the outputs in order. It may give null for one that the node does not want.
  std::variant<Value (*)(const Node&), Values (*)(const Node&), Items (*)(const Node&)> function;
  // As SourceOperator::needs.
  std::vector<Primitive> needs = {};

  Items import(const Node& node) const;
};
using Operators = std::vector<Operator>;

// Null if there is none.
const Operator* findOperator(std::string_view domain, std::string_view name);

Operators activationOperators();
Operators arithmeticOperators();
Operators attentionOperators();
Operators controlFlowOperators();
Operators convolutionOperators();
Operators flexAttentionOperators();
Operators indexingOperators();
Operators linearAlgebraOperators();
Operators linearAttentionOperators();
Operators microsoftAttentionOperators();
Operators microsoftFusedOperators();
Operators microsoftQuantizedOperators();
Operators mlFeatureOperators();
Operators mlModelOperators();
Operators mlTreeOperators();
Operators movementOperators();
Operators normalizationOperators();
Operators packedWeightOperators();
Operators packingOperators();
Operators poolingOperators();
Operators quantizationOperators();
Operators randomOperators();
Operators recurrentOperators();
Operators reductionOperators();
Operators resizeOperators();
Operators samplingOperators();
Operators sequenceOperators();
Operators shapeOperators();
Operators signalOperators();
Operators statisticsOperators();
Operators valueOperators();

}  // namespace partita::onnx
