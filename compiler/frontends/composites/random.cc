#include "compiler/frontends/composites/random.h"

#include <numbers>

#include "compiler/ir/expressions.h"

namespace partita {
namespace {

Value word(Graph& graph, uint64_t bits) {
  return constant(graph, Constant::fromIntegers(DType::kU64, {}, Ints{static_cast<int64_t>(bits)}));
}

Value shiftRight(Value x, uint64_t bits) {
  return binary(Binary::kShiftRight, x, word(x.graph(), bits));
}

// Output number `step` of the SplitMix64 generator that starts at `state`.
Value splitMix(Value state, Value step) {
  Graph& graph = state.graph();
  const auto stir = [](Value x, uint64_t bits) {
    return binary(Binary::kXor, x, shiftRight(x, bits));
  };
  Value x = state + (cast(step, DType::kU64) + 1) * word(graph, 0x9E3779B97F4A7C15);
  x = stir(x, 30) * word(graph, 0xBF58476D1CE4E5B9);
  x = stir(x, 27) * word(graph, 0x94D049BB133111EB);
  return stir(x, 31);
}

Value randomWords(Graph& graph, const Shape& shape, const RandomStream& stream) {
  // The run count's high half comes from the worker's seed: see runtime/run_counter.h.
  Value run = cast(runCount(graph), DType::kU64);
  if (stream.isSeeded) run = binary(Binary::kAnd, run, word(graph, UINT32_MAX));
  Value key = splitMix(word(graph, stream.seed), run);
  for (const Value iteration : stream.iterations) key = splitMix(key, iteration);
  return reshape(splitMix(key, iota(graph, DType::kI64, {product(shape)}, 0)), shape);
}

// The 23 bits above the lowest `skipped`, as a float32 strictly between 0 and 1.
Value fraction(Value words, uint64_t skipped) {
  const Value bits = cast(shiftRight(words, skipped), DType::kI32) & 0x7FFFFF;
  return (cast(bits, DType::kF32) + 0.5) * 0x1p-23;
}

}  // namespace

Value randomUniform(Graph& graph, const Shape& shape, const RandomStream& stream) {
  return fraction(randomWords(graph, shape, stream), 41);
}

// The Box-Muller transform.
Value randomNormal(Graph& graph, const Shape& shape, const RandomStream& stream) {
  const Value words = randomWords(graph, shape, stream);
  return sqrt(-2 * log(fraction(words, 41))) *
         unary(Unary::kCos, 2 * std::numbers::pi * fraction(words, 9));
}

// The largest logit after Gumbel noise is a draw from their softmax.
Value randomClasses(Value logits, const Dim& samples, const RandomStream& stream) {
  const Value uniform =
      randomUniform(logits.graph(), {logits.dim(0), samples, logits.dim(1)}, stream);
  const Value noisy = unsqueeze(cast(logits, DType::kF32), {1}) - log(-log(uniform));
  return squeeze(argReduce(Combiner::kMax, noisy, 2), {2});
}

}  // namespace partita
