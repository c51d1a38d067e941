// Keeps anything that a node sets from being ignored in silence.
#pragma once

#include "compiler/frontends/onnx/node.h"

namespace partita::onnx {

// Once the node has been imported: refuses an attribute or an input that its operator did not read,
// unless that is known to have no effect on the result.
void refuseUnread(const Node& node);

}  // namespace partita::onnx
