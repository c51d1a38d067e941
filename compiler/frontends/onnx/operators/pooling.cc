// Pools over windows and over whole images.
#include "compiler/frontends/composites/indexing.h"
#include "compiler/frontends/composites/windows.h"
#include "compiler/frontends/onnx/operators/convolution.h"
#include "compiler/frontends/onnx/operators/table.h"

namespace partita::onnx {
namespace {

// Extends the padding at the end to hold the last window of `ceil_mode`, unless that would start
// beyond the input.
Window withCeilMode(const Node& node, Window window, const Shape& input, const Ints& kernel) {
  if (!node.flag("ceil_mode")) return window;
  for (size_t i = 0; i < input.size(); ++i) {
    const int64_t stride = window.strides[i];
    if (stride == 1) continue;
    const Dim extent = (Dim(kernel[i]) - 1) * window.dilations[i] + 1;
    const Dim reach = input[i] + window.low[i];
    const Dim last =
        min(ceilDiv(reach + window.high[i] - extent, stride), floorDiv(reach - 1, stride));
    window.high[i] = max(last * stride + extent - reach, 0);
  }
  return window;
}

Window poolWindow(const Node& node, Value x) {
  const Ints kernel = node.integers("kernel_shape");
  return withCeilMode(node, windowOf(node, spatialShape(x), kernel), spatialShape(x), kernel);
}

// Where in the whole channels-first input each maximum is.
Value maximumPositions(const Node& node, Value x, const Ints& kernel, const Window& window) {
  Graph& graph = node.graph();
  const Value first = channelsFirst(x);
  Ints order = axesBetween(0, x.rank());
  if (node.flag("storage_order")) std::reverse(order.begin() + 2, order.end());
  const Value counted = iota(graph, DType::kI64, {x.type().count()}, 0);
  const Value positions = transpose(reshape(counted, transpose(first, order).shape()), order);
  const Value places = windowElements(channelsLast(positions), kernel, window, dimValue(graph, -1));
  const Value elements = windowElements(x, kernel, window);
  const Value largest = unsqueeze(pool(Combiner::kMax, x, kernel, window), {-2});
  const Value isLargest = (equal(elements, largest) | notEqual(elements, elements)) & (places >= 0);
  const Value tap = argReduce(Combiner::kMax, cast(isLargest, DType::kI32), -2);
  const Value chosen = where(equal(iota(graph, DType::kI64, places.shape(), -2), tap), places, -1);
  return channelsFirst(squeeze(reduce(Combiner::kMax, chosen, {-2}), {-2}));
}

Values maxPool(const Node& node) {
  const Value x = channelsLast(node.input(0));
  const Ints kernel = node.integers("kernel_shape");
  const Window window = poolWindow(node, x);
  return {channelsFirst(pool(Combiner::kMax, x, kernel, window)),
          node.wants(1) ? maximumPositions(node, x, kernel, window) : Value()};
}

Value maxUnpool(const Node& node) {
  const Value x = node.input(0);
  const Shape input = spatialShape(channelsLast(x));
  const Ints kernel = node.integers("kernel_shape");
  const Window window = windowOf(node, input, kernel);
  Shape shape{x.dim(0), x.dim(1)};
  for (size_t i = 0; i < input.size(); ++i) {
    shape.push_back((input[i] - 1) * window.strides[i] + kernel[i] - window.low[i] -
                    window.high[i]);
  }
  if (node.has(2)) shape = node.dims(2);
  if (std::ssize(shape) != x.rank())
    invalid("the output shape {} has the wrong rank", describe(shape));
  const Dim count = x.type().count();
  return reshape(scatterNd(full(node.graph(), x.element(), {product(shape)}, 0),
                           reshape(node.input(1), {count, 1}), reshape(x, {count}),
                           Combiner::kReplace, NegativeIndices::kFail),
                 shape);
}

Value lpNorm(const Node& node, const std::function<Value(Value)>& sum) {
  const double p = node.opset() < 2 ? node.real("p", 2) : static_cast<double>(node.integer("p", 2));
  const Value x = widened(channelsLast(node.input(0)));
  const Value result = p == 2 ? sqrt(sum(x * x)) : power(sum(power(abs(x), p)), 1 / p);
  return channelsFirst(cast(result, node.input(0).element()));
}

Value lpPool(const Node& node) {
  return lpNorm(node, [&](Value x) {
    return pool(Combiner::kSum, x, node.integers("kernel_shape"), poolWindow(node, x));
  });
}

Value globalLpPool(const Node& node) {
  return lpNorm(node,
                [](Value x) { return reduce(Combiner::kSum, x, axesBetween(1, x.rank() - 1)); });
}

Value globalMaxPool(const Node& node) {
  const Value x = channelsLast(node.input(0));
  return channelsFirst(reduce(Combiner::kMax, x, axesBetween(1, x.rank() - 1)));
}

}  // namespace

Value poolAverages(const Node& node, Value x) {
  const Ints kernel = node.integers("kernel_shape");
  // What `ceil_mode` adds to the padding is never counted.
  const Window counted =
      node.flag("count_include_pad") ? windowOf(node, spatialShape(x), kernel) : Window();
  return averagePool(x, kernel, poolWindow(node, x), counted.low, counted.high);
}

Value averageOverSpace(Value x) { return mean(x, axesBetween(1, x.rank() - 1)); }

Operators poolingOperators() {
  return {
      {"AveragePool",
       [](const Node& node) {
         return channelsFirst(poolAverages(node, channelsLast(node.input(0))));
       }},
      {"GlobalAveragePool",
       [](const Node& node) {
         return channelsFirst(averageOverSpace(channelsLast(node.input(0))));
       }},
      {"GlobalLpPool", globalLpPool},
      {"GlobalMaxPool", globalMaxPool},
      {"LpPool", lpPool},
      {"MaxPool", maxPool},
      {"MaxUnpool", maxUnpool, {Primitive::kScatter}},
  };
}

}  // namespace partita::onnx
