// Folding: what an operation's results are, where that is known without running the model.
#pragma once

#include "compiler/ir/graph.h"

namespace partita {

// The longest integer tensor that is followed element by element, as dimensions.
inline constexpr int64_t kMostDims = 64;
// A constant this small may be made from one much smaller.
inline constexpr int64_t kSmallConstant = 4096;

// Values that equal the operation's results, or none. New ones go to the insertion point.
Values fold(Op op);

// The result's elements, if the operation is arithmetic or movement on dimensions.
std::optional<std::vector<Dim>> foldDims(Op op);

// Whether a `check` is known to pass, whatever the inputs.
bool alwaysPasses(Op check);

// Whether no type or attribute of the operation mentions a symbol.
bool hasStaticShapes(Op op);

}  // namespace partita
