#include "compiler/frontends/composites/windows.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "compiler/ir/expressions.h"

namespace partita {
namespace {

Dim extentOf(int64_t kernel, int64_t dilation) { return (Dim(kernel) - 1) * dilation + 1; }

// int64 windows x kernel: where each element of each window lies in the padded axis.
Value windowPositions(Graph& graph, const Dim& windows, int64_t kernel, int64_t stride,
                      int64_t dilation) {
  return iota(graph, DType::kI64, {windows, 1}, 0) * dimValue(graph, stride) +
         iota(graph, DType::kI64, {1, kernel}, 1) * dimValue(graph, dilation);
}

}  // namespace

Window completed(Window window, const Ints& kernel, size_t axes) {
  const auto complete = [axes](auto& list, int64_t fallback) {
    if (list.empty()) list.assign(axes, fallback);
    return list.size() == axes;
  };
  const auto isPositive = [](const Ints& list) { return std::ranges::min(list) > 0; };
  const bool fits = axes > 0 && kernel.size() == axes && complete(window.strides, 1) &&
                    complete(window.dilations, 1) && complete(window.low, 0) &&
                    complete(window.high, 0);
  if (!fits || !isPositive(kernel) || !isPositive(window.strides) ||
      !isPositive(window.dilations)) {
    fail(
        ErrorCode::kInvalidFile,
        "the kernel {}, strides {}, dilations {} and {} pads do not describe a window over {} axes",
        kernel, window.strides, window.dilations, window.low.size() + window.high.size(), axes);
  }
  return window;
}

Shape spatialShape(Value x) {
  if (x.rank() < 3) {
    fail(ErrorCode::kInvalidFile, "the shape {} has no spatial axis", describe(x.shape()));
  }
  return {x.shape().begin() + 1, x.shape().end() - 1};
}

Window withSamePadding(Window window, const Shape& input, const Ints& kernel, bool oddFirst) {
  window = completed({window.strides, window.dilations}, kernel, input.size());
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const int64_t stride = window.strides[axis];
    const Dim extent = extentOf(kernel[axis], window.dilations[axis]);
    Dim total = (ceilDiv(input[axis], stride) - 1) * stride + extent - input[axis];
    if (extent.value() < stride) total = max(total, 0);
    if (extent == 1) total = 0;
    window.low[axis] = oddFirst ? ceilDiv(total, 2) : floorDiv(total, 2);
    window.high[axis] = total - window.low[axis];
  }
  return window;
}

Value averagePool(Value x, const Ints& kernel, const Window& window, const Shape& countedLow,
                  const Shape& countedHigh) {
  Graph& graph = x.graph();
  const Shape input = spatialShape(x);
  const Window whole = completed(window, kernel, input.size());
  const Window counted = completed({{}, {}, countedLow, countedHigh}, kernel, input.size());
  const Shape none(input.size(), 0);
  if (input == Shape(kernel.begin(), kernel.end()) && whole.low == none && whole.high == none &&
      std::ranges::max(whole.dilations) == 1) {
    Ints axes(input.size());
    std::iota(axes.begin(), axes.end(), 1);
    return mean(x, axes);
  }

  // A sum in 16 bits would overflow long before the mean does.
  const DType wide = isFloat(x.element()) && bitsOf(x.element()) < 32 ? DType::kF32 : x.element();
  const Value sums = pool(Combiner::kSum, cast(x, wide), kernel, whole);
  Value count = scalar(graph, wide, 1);
  for (int axis = 0; axis < std::ssize(input); ++axis) {
    if (whole.low[axis] == counted.low[axis] && whole.high[axis] == counted.high[axis]) {
      count = count * static_cast<double>(kernel[axis]);
      continue;
    }
    const Value at = windowPositions(graph, sums.dim(axis + 1), kernel[axis], whole.strides[axis],
                                     whole.dilations[axis]);
    const Value inside = (at >= dimValue(graph, whole.low[axis] - counted.low[axis])) &
                         (at < dimValue(graph, whole.low[axis] + input[axis] + counted.high[axis]));
    Shape shape(x.rank(), 1);
    shape[axis + 1] = sums.dim(axis + 1);
    count = count * reshape(reduce(Combiner::kSum, cast(inside, wide), {1}), shape);
  }
  return cast(sums / count, x.element());
}

Value windowElements(Value x, const Ints& kernel, const Window& window, Value fill) {
  Graph& graph = x.graph();
  const int axes = static_cast<int>(spatialShape(x).size());
  const Window whole = completed(window, kernel, axes);
  const auto around = [](Shape amounts) {
    amounts.insert(amounts.begin(), 0);
    amounts.emplace_back(0);
    return amounts;
  };
  Value elements = pad(x, around(whole.low), around(whole.high), PadMode::kConstant, fill);
  Shape shape{x.dim(0)};
  Ints permutation{0};
  for (int axis = 0; axis < axes; ++axis) {
    const Dim padded = elements.dim(2 * axis + 1);
    const Dim extent = extentOf(kernel[axis], whole.dilations[axis]);
    guard(graph, padded - extent, "a window of {} does not fit an axis of {} with its padding",
          {extent, padded});
    shape.push_back(floorDiv(padded - extent, whole.strides[axis]) + 1);
    elements = gather(elements,
                      windowPositions(graph, shape.back(), kernel[axis], whole.strides[axis],
                                      whole.dilations[axis]),
                      2 * axis + 1);
    permutation.push_back(2 * axis + 1);
  }
  for (int axis = 0; axis < axes; ++axis) permutation.push_back(2 * axis + 2);
  permutation.push_back(2 * axes + 1);
  shape.insert(shape.end(), {product(Shape(kernel.begin(), kernel.end())), x.dim(-1)});
  return reshape(transpose(elements, permutation), shape);
}

}  // namespace partita
