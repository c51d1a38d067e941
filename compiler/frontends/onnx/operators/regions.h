// Pooling over regions of interest.
#pragma once

#include "compiler/frontends/onnx/node.h"

namespace partita::onnx {

Value roiAlign(const Node& node);
Value maxRoiPool(const Node& node);

}  // namespace partita::onnx
