// An output may lack some of its dynamic axes in a run in which their size is 1, as after ONNX's
// Squeeze with no axes. In the IR it always has them; the runtime leaves them out.
#pragma once

#include <string>

#include "compiler/ir/graph.h"

namespace partita {

void setSqueezedAxes(Graph& graph, const std::string& output, Ints axes);
Ints squeezedAxesOf(const Graph& graph, const std::string& output);

}  // namespace partita
