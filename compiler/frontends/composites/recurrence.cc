#include "compiler/frontends/composites/recurrence.h"

#include "compiler/frontends/composites/indexing.h"
#include "compiler/ir/expressions.h"

namespace partita {

Recurrence recur(Value inputs, const Values& state, const Cell& cell, bool backwards,
                 Value lengths) {
  Graph& graph = inputs.graph();
  const Dim steps = inputs.dim(0);
  const Dim batch = inputs.dim(1);
  if (lengths) lengths = checkLengths(cast(lengths, DType::kI64), steps);
  // Models name the batch of their state apart from that of their input.
  Values initial;
  for (const Value value : state) {
    Shape shape = value.shape();
    shape.at(0) = batch;
    initial.push_back(broadcast(value, shape));
  }

  const auto step = [&](Value iteration, const Values& before) {
    const Value time = backwards ? dimValue(graph, steps - 1) - iteration : iteration;
    Values after = cell(steps == 1 ? squeeze(inputs, {0}) : gather(inputs, time, 0), before);
    if (!lengths) return Iteration{.carried = after, .stacked = {after[0]}};
    const auto isRunning = [&](Value like) {
      Shape shape(like.rank(), 1);
      shape[0] = batch;
      return time < reshape(lengths, shape);
    };
    const Value output = where(isRunning(after[0]), after[0], 0);
    for (size_t i = 0; i < after.size(); ++i) {
      after[i] = select(isRunning(after[i]), after[i], before[i]);
    }
    return Iteration{.carried = after, .stacked = {output}};
  };

  if (steps == 1) {
    const Iteration only = step(dimValue(graph, 0), initial);
    return {unsqueeze(only.stacked[0], {0}), only.carried};
  }
  Values results = loop(dimValue(graph, steps), {}, initial, step);
  const Value outputs = results.back();
  results.pop_back();
  return {backwards ? sliceAxis(outputs, 0, steps - 1, steps, -1) : outputs, results};
}

}  // namespace partita
