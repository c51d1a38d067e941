// ONNX has no atan2, so both of PyTorch's exporters spell it as
//
//   a = Atan(y / x)
//   Where(x < 0, Where(y > 0, a + pi, a - pi), a)
//
// That is NaN at the origin, and -pi along the negative x axis, where the model was trained with 0
// and pi. Since recovering it changes values, the importer does it, and not the optimizer.
#pragma once

#include "compiler/ir/graph.h"

namespace partita::onnx {

// atan2(y, x) if `selected` is that formula, else null.
Value recoveredAtan2(Value selected);

}  // namespace partita::onnx
