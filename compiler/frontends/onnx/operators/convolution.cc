#include "compiler/frontends/onnx/operators/convolution.h"

#include <fmt/ranges.h>

#include "compiler/frontends/composites/windows.h"
#include "compiler/frontends/onnx/operators/table.h"

namespace partita::onnx {
namespace {

enum AutoPad : uint8_t { kNotSet, kValid, kSameUpper, kSameLower };

AutoPad autoPadOf(const Node& node) {
  if (node.text("auto_pad", "").empty()) return kNotSet;
  return static_cast<AutoPad>(
      node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
}

Ints listOf(const Node& node, std::string_view name, size_t length, int64_t least) {
  Ints list = node.integers(name);
  if (list.empty()) list.assign(length, least);
  const auto isOutside = [least](int64_t each) { return each < least || each > Symbol::kLargest; };
  if (list.size() != length || std::ranges::any_of(list, isOutside)) {
    invalid("'{}' is {}, but needs {} entries of at least {}", name, list, length, least);
  }
  return list;
}

Window explicitWindow(const Node& node, size_t axes) {
  const Ints pads =
      autoPadOf(node) == kValid ? Ints(2 * axes, 0) : listOf(node, "pads", 2 * axes, 0);
  const auto middle = pads.begin() + static_cast<int64_t>(axes);
  return {listOf(node, "strides", axes, 1), listOf(node, "dilations", axes, 1),
          Shape(pads.begin(), middle), Shape(middle, pads.end())};
}

void requireKernel(const Node& node, const Ints& kernel) {
  const Ints declared = node.integers("kernel_shape");
  if (declared.empty() || declared == kernel) return;
  invalid("'kernel_shape' is {}, but the weights have a kernel of {}", declared, kernel);
}

Ints kernelOf(Value weights) {
  Ints kernel = requireStatic(weights.graph(), weights.shape(), "the size of the weights");
  kernel.resize(weights.rank() - 2);
  return kernel;
}

Value convolution(const Node& node) {
  return channelsFirst(convolve(node, channelsLast(node.input(0)), kernelFirst(node.input(1)),
                                node.optionalInput(2)));
}

// From C x M/groups x kernel....
Value transposedWeights(Value weights, int64_t groups) {
  if (groups < 1) invalid("there cannot be {} groups", groups);
  const Value moved = kernelFirst(weights);
  const Dim inputs = floorDiv(weights.dim(0), groups);
  Shape shape(moved.shape().begin(), moved.shape().end() - 1);
  shape.insert(shape.end(), {groups, inputs});
  const Value grouped = moveAxis(moveAxis(reshape(moved, shape), -1, -3), -1, -2);
  shape.resize(shape.size() - 3);
  shape.insert(shape.end(), {inputs, weights.dim(1) * groups});
  return reshape(grouped, shape);
}

Value transposedConvolution(const Node& node) {
  const Value x = channelsLast(node.input(0));
  const int64_t groups = node.integer("group", 1);
  const Value weights = transposedWeights(node.input(1, x.rank()), groups);
  const Shape input = spatialShape(x);
  const Ints kernel = kernelOf(weights);
  requireKernel(node, kernel);
  const Ints extra = listOf(node, "output_padding", input.size(), 0);
  Ints wanted = node.integers("output_shape");
  if (wanted.size() == input.size() + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty() && wanted.size() != input.size()) {
    invalid("the output shape {} does not have {} axes", wanted, input.size());
  }

  const AutoPad autoPad = autoPadOf(node);
  Window window = explicitWindow(node, input.size());
  Shape size;
  for (size_t i = 0; i < input.size(); ++i) {
    const Dim whole = (input[i] - 1) * window.strides[i] + extra[i] +
                      Dim(kernel[i] - 1) * window.dilations[i] + 1;
    if (wanted.empty() && autoPad < kSameUpper) {
      size.push_back(whole - window.low[i] - window.high[i]);
      continue;
    }
    size.push_back(wanted.empty() ? input[i] * window.strides[i] : wanted[i]);
    const Dim total = max(whole - size.back(), 0);
    window.low[i] = autoPad == kSameUpper ? floorDiv(total, 2) : ceilDiv(total, 2);
  }
  const Value y = convTranspose(x, weights, window, size, groups);
  return channelsFirst(node.has(2) ? y + node.input(2, 1) : y);
}

// Adds each column's elements back to where a convolution would have read them.
Value columnsToImage(const Node& node) {
  Graph& graph = node.graph();
  const Value x = node.input(0, 3);
  const Shape image = node.dims(1);
  const Shape block = node.dims(2);
  if (block.size() != image.size()) {
    invalid("a block of {} does not fit an image of {}", describe(block), describe(image));
  }
  const Window window = explicitWindow(node, image.size());
  const size_t axes = image.size();
  Value place = dimValue(graph, 0);
  Value inside = scalar(graph, DType::kBool, 1);
  for (size_t i = 0; i < axes; ++i) {
    const Dim padded = image[i] + window.low[i] + window.high[i];
    const Dim count =
        floorDiv(padded - (block[i] - 1) * window.dilations[i] - 1, window.strides[i]) + 1;
    guard(graph, count - 1, "a block of {} does not fit an axis of {}", {block[i], padded});
    const auto along = [&](size_t axis, const Dim& size, int64_t step) {
      Shape shape(2 * axes, 1);
      shape[axis] = size;
      return iota(graph, DType::kI64, shape, static_cast<int64_t>(axis)) * dimValue(graph, step);
    };
    const Value at = along(i, block[i], window.dilations[i]) +
                     along(axes + i, count, window.strides[i]) - dimValue(graph, window.low[i]);
    inside = inside & (at >= 0) & (at < dimValue(graph, image[i]));
    place = place * dimValue(graph, image[i]) + at;
  }
  const Dim places = place.type().count();
  const Dim channels = floorDiv(x.dim(1), product(block));
  const Value rows = transpose(reshape(x, {x.dim(0) * channels, places}), {1, 0});
  const Value sums =
      scatter(full(graph, x.element(), {product(image), rows.dim(1)}, 0),
              reshape(where(inside, place, dimValue(graph, product(image))), {places}), rows,
              Combiner::kSum);
  Shape shape = image;
  shape.insert(shape.begin(), {x.dim(0), channels});
  return reshape(transpose(sums, {1, 0}), shape);
}

}  // namespace

Window windowOf(const Node& node, const Shape& input, const Ints& kernel) {
  if (kernel.size() != input.size()) {
    invalid("the kernel {} does not fit the spatial shape {}", kernel, describe(input));
  }
  requireKernel(node, kernel);
  const Window window = explicitWindow(node, input.size());
  const AutoPad autoPad = autoPadOf(node);
  return autoPad < kSameUpper ? window
                              : withSamePadding(window, input, kernel, autoPad == kSameLower);
}

Value kernelFirst(Value weights) {
  if (weights.rank() < 3) invalid("weights of shape {} have no kernel", describe(weights.shape()));
  Ints permutation = axesBetween(2, weights.rank());
  permutation.insert(permutation.end(), {1, 0});
  return transpose(weights, permutation);
}

Value convolve(const Node& node, Value x, Value weights, Value bias) {
  const Value y = conv(x, weights, windowOf(node, spatialShape(x), kernelOf(weights)),
                       node.integer("group", 1));
  return bias ? y + reshape(bias, {y.dim(-1)}) : y;
}

Operators convolutionOperators() {
  return {
      {"Col2Im", columnsToImage, {Primitive::kScatter}},
      {"Conv", convolution},
      {"ConvTranspose", transposedConvolution},
  };
}

}  // namespace partita::onnx
