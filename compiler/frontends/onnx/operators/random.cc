// Random operators. A seed makes them repeat, but not give another engine's numbers.
#include "compiler/frontends/composites/random.h"

#include "compiler/frontends/onnx/operators/table.h"
#include "compiler/frontends/onnx/scope.h"

namespace partita::onnx {
namespace {

// Nodes with no seed must still differ from each other, even inside one function.
RandomStream streamOf(const Node& node, std::optional<uint64_t> seed) {
  constexpr uint64_t kUnseeded = uint64_t{1} << 62;
  return {seed.value_or(kUnseeded + node.scope().model().unseededStreams++),
          node.scope().iterations(), seed.has_value()};
}

RandomStream streamOf(const Node& node) {
  if (!node.has("seed")) return streamOf(node, std::nullopt);
  return streamOf(node, std::bit_cast<uint64_t>(node.real("seed")));
}

TensorType resultType(const Node& node) {
  if (node.has(0)) return {node.element("dtype", node.input(0).element()), node.input(0).shape()};
  const Ints shape = node.integers("shape");
  for (const int64_t size : shape) guard(node.graph(), size, "a size of {} is negative", {size});
  return {node.element("dtype", DType::kF32), {shape.begin(), shape.end()}};
}

Value uniform(const Node& node) {
  const TensorType type = resultType(node);
  const double low = node.real("low", 0);
  const Value fraction = randomUniform(node.graph(), type.shape, streamOf(node));
  return cast(fraction * (node.real("high", 1) - low) + low, type.element);
}

Value normal(const Node& node) {
  const TensorType type = resultType(node);
  const Value standard = randomNormal(node.graph(), type.shape, streamOf(node));
  return cast(standard * node.real("scale", 1) + node.real("mean", 0), type.element);
}

Value bernoulli(const Node& node) {
  const Value chance = cast(node.input(0), DType::kF32);
  return cast(randomUniform(node.graph(), chance.shape(), streamOf(node)) < chance,
              resultType(node).element);
}

Value multinomial(const Node& node) {
  const int64_t samples = node.integer("sample_size", 1);
  if (samples < 1) invalid("it cannot draw {} samples", samples);
  return cast(randomClasses(node.input(0, 2), samples, streamOf(node)),
              node.element("dtype", DType::kI32));
}

Values dropout(const Node& node) {
  Graph& graph = node.graph();
  const Value x = node.input(0);
  const Value trains = node.has(2) ? node.scalarInput(2) : scalar(graph, DType::kBool, 0);
  if (trains.asConstant() != nullptr && trains.asConstant()->splatValue() == 0) {
    const DType mask = node.opset() < 10 ? x.element() : DType::kBool;
    return {x, node.wants(1) ? full(graph, mask, x.shape(), 1) : Value()};
  }
  const Value given =
      node.has(1) ? cast(node.scalarInput(1), DType::kF32) : scalar(graph, DType::kF32, 0.5);
  const Value ratio = where(trains, given, 0);
  const RandomStream stream = streamOf(
      node, node.has("seed") ? std::optional<uint64_t>(node.integer("seed")) : std::nullopt);
  const Value isKept = randomUniform(graph, x.shape(), stream) >= ratio;
  return {where(isKept, x * cast(1 / (1 - ratio), x.element()), 0), isKept};
}

}  // namespace

Operators randomOperators() {
  return {
      {"Bernoulli", bernoulli},       {"Dropout", dropout},         {"Multinomial", multinomial},
      {"RandomNormal", normal},       {"RandomNormalLike", normal}, {"RandomUniform", uniform},
      {"RandomUniformLike", uniform},
  };
}

}  // namespace partita::onnx
