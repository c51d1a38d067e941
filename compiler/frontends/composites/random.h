// Random tensors as a hash of each element's position, a seed and the number of the run. They are
// the same on every backend, and differ from run to run.
#pragma once

#include "compiler/ir/graph.h"

namespace partita {

struct RandomStream {
  uint64_t seed = 0;
  // The int64 iteration numbers of the enclosing loops.
  Values iterations;
  // The model gave `seed`, so every worker draws the same. Otherwise the worker's seed counts too.
  bool isSeeded = false;
};

// float32 in [0, 1).
Value randomUniform(Graph& graph, const Shape& shape, const RandomStream& stream);
// float32 with mean 0 and variance 1.
Value randomNormal(Graph& graph, const Shape& shape, const RandomStream& stream);
// int64 batch x samples, drawn from the softmax of batch x classes logits.
Value randomClasses(Value logits, const Dim& samples, const RandomStream& stream);

}  // namespace partita
