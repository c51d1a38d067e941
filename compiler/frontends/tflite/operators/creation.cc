// Operators that make a tensor from sizes and a few values.
#include <bit>

#include "compiler/frontends/composites/random.h"
#include "compiler/frontends/tflite/operator_table.h"

namespace partita::tflite {
namespace {

// The first input, even if it is complex.
Value measured(const Node& node) { return node.onComplexPart(&Slot::value).stored(0); }

Value shapeOf(const Node& node) {
  const Value x = measured(node);
  return dims(node.graph(), x.shape(), {x.rank()}, node.outputElement());
}

Value rankOf(const Node& node) { return scalar(node.graph(), DType::kI32, measured(node).rank()); }

Value broadcastShapes(const Node& node) {
  Shape longer = node.sizes(0);
  Shape shorter = node.sizes(1);
  if (longer.size() < shorter.size()) std::swap(longer, shorter);
  auto size = longer.end() - std::ssize(shorter);
  for (const Dim& other : shorter) {
    const Dim both = broadcastDim(*size, other);
    const Dim misfit = (other - 1) * (other - both);
    guard(node.graph(), min(misfit, -misfit), "sizes of {} and {} do not broadcast",
          {*size, other});
    *size++ = both;
  }
  return dims(node.graph(), longer, {std::ssize(longer)}, node.outputElement());
}

Value fill(const Node& node) {
  const Shape shape = node.sizes(0);
  return broadcast(reshape(node.stored(1), {}), shape);
}

Value zerosLike(const Node& node) {
  const Value x = node.stored(0);
  return broadcast(node.storedZero(0), x.shape());
}

Dim lengthOfRange(Value start, Value limit, Value step) {
  const auto starts = start.asDims(), limits = limit.asDims(), steps = step.asDims();
  if (starts && limits && steps && steps->front().isStatic()) {
    const Dim distance = limits->front() - starts->front();
    const Dim stride = steps->front();
    return max(stride.value() > 0 ? ceilDiv(distance, stride) : ceilDiv(-distance, -stride), 0);
  }
  if (isFloat(start.element())) {
    return bindDim(cast(maximum(ceil((limit - start) / step), 0), DType::kI64));
  }
  const Value span = limit - start + step - unary(Unary::kSign, step);
  return bindDim(maximum(span / checkDivisor(step), 0));
}

Value range(const Node& node) {
  const Value start = reshape(node.stored(0), {});
  const Value limit = reshape(node.stored(1), {});
  const Value step = reshape(node.stored(2), {});
  return iota(node.graph(), start.element(), {lengthOfRange(start, limit, step)}, 0) * step + start;
}

Value oneHot(const Node& node) {
  const int axis = node.options<schema::OneHotOptions>().axis();
  const Value indices = unsqueeze(node.stored(0), {axis});
  Shape along(indices.rank(), 1);
  along[normalizeAxis(axis, indices.rank())] = node.size(1);
  const Value isHot = equal(indices, iota(node.graph(), indices.element(), along, axis));
  const Value on = reshape(node.stored(2), {});
  return select(isHot, on, reshape(node.stored(3), {}));
}

Value withDiagonal(Value matrices, Value diagonal) {
  Graph& graph = matrices.graph();
  const Value row = iota(graph, DType::kI32, {matrices.dim(-2), 1}, 0);
  const Value column = iota(graph, DType::kI32, {1, matrices.dim(-1)}, 1);
  unify(graph, "the lengths of the old and the new diagonal",
        min(matrices.dim(-2), matrices.dim(-1)), diagonal.dim(-1));
  return select(equal(row, column), gather(diagonal, row, -1), matrices);
}

Value diagonalMatrices(const Node& node) {
  const Value diagonal = node.stored(0);
  const Dim size = diagonal.dim(-1);
  return withDiagonal(broadcast(node.storedZero(0), {size, size}), diagonal);
}

Value setDiagonal(const Node& node) {
  const Value matrices = node.stored(0);
  return withDiagonal(matrices, node.stored(1));
}

// Operators without a seed must still differ from each other.
RandomStream streamOf(const Node& node) {
  const auto& options = node.options<schema::RandomOptions>();
  const uint64_t seed = uint64_t(options.seed()) ^ std::rotl(uint64_t(options.second_seed()), 32);
  return {seed != 0 ? seed : ~uint64_t(node.importer().currentNode()), node.importer().iterations(),
          seed != 0};
}

Value uniform(const Node& node) {
  return randomUniform(node.graph(), node.sizes(0), streamOf(node));
}

Value normal(const Node& node) { return randomNormal(node.graph(), node.sizes(0), streamOf(node)); }

Value multinomial(const Node& node) {
  const Dim samples = node.size(1);
  return cast(randomClasses(node.real(0, 2), samples, streamOf(node)), node.outputElement());
}

}  // namespace

Operators creationOperators() {
  return {
      {"BROADCAST_ARGS", broadcastShapes},
      {"FILL", fill},
      {"MATRIX_DIAG", diagonalMatrices},
      {"MATRIX_SET_DIAG", setDiagonal},
      {"MULTINOMIAL", multinomial},
      {"ONE_HOT", oneHot},
      {"RANDOM_STANDARD_NORMAL", normal},
      {"RANDOM_UNIFORM", uniform},
      {"RANGE", range},
      {"RANK", rankOf},
      {"SHAPE", shapeOf},
      {"ZEROS_LIKE", zerosLike},
  };
}

}  // namespace partita::tflite
