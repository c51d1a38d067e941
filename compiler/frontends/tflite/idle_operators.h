// Finds the operators that no output needs, so that they block nothing.
#pragma once

#include <unordered_set>

#include "compiler/frontends/tflite/model_file.h"

namespace partita::tflite {

using OperatorSet = std::unordered_set<const schema::Operator*>;

// Those of the subgraph on which neither these tensors nor any variable depend.
OperatorSet idleOperators(const ModelFile& file, int subgraph, std::unordered_set<int> needed);

}  // namespace partita::tflite
