// Operators that rescale by a mean, a variance or a length.
#include "compiler/frontends/onnx/operators/table.h"

namespace partita::onnx {
namespace {

Value varianceAround(Value x, Value center, const Ints& axes) {
  const Value deviation = x - center;
  return mean(deviation * deviation, axes);
}

// Per-channel work is written channels-last, where the transposes cancel with a convolution's.
Values batchNormalization(const Node& node) {
  const Value given = node.input(0);
  // Before opset 9, without `spatial`, each parameter has the shape of one item.
  const bool isPerChannel = given.rank() > 1 && node.input(1).rank() == 1;
  const Value x = isPerChannel ? channelsLast(given) : given;
  const DType wide = widened(x).element();
  const auto parameter = [&](int index) { return cast(node.input(index), wide); };
  Value center = parameter(3);
  Value variance = parameter(4);
  Values results(3);
  if (node.flag("training_mode")) {
    const Ints axes = axesBetween(0, x.rank() - 1);
    center = mean(widened(x), axes);
    variance = varianceAround(widened(x), center, axes);
    const double momentum = node.real("momentum", 0.9);
    const auto running = [&](int index, Value now) {
      const Value before = parameter(index);
      return cast(before * momentum + reshape(now, before.shape()) * (1 - momentum),
                  node.input(index).element());
    };
    results = {{}, running(3, center), running(4, variance)};
  } else if (node.wants(1)) {
    unsupported("training is supported only by `training_mode`, from opset 14");
  }
  const Value scale = parameter(1) / sqrt(variance + node.real("epsilon", 1e-5f));
  const Value y = x * cast(scale, x.element()) + cast(parameter(2) - center * scale, x.element());
  results[0] = isPerChannel ? channelsFirst(y) : y;
  return results;
}

Value instanceNormalization(const Node& node) {
  const Value x = channelsLast(node.input(0));
  const Value y = norm(x, axesBetween(1, x.rank() - 1), node.real("epsilon", 1e-5f));
  return channelsFirst(y * node.input(1, 1) + node.input(2, 1));
}

Value groupNormalization(const Node& node) {
  const Value x = channelsLast(node.input(0));
  const int64_t groups = node.integer("num_groups");
  if (groups < 1) invalid("there cannot be {} groups", groups);
  const Dim area = product(std::span(x.shape()).subspan(1, x.rank() - 2));
  const Value y = norm(reshape(x, {x.dim(0), area, groups, floorDiv(x.dim(-1), groups)}), {1, 3},
                       node.real("epsilon", 1e-5f));
  // Before opset 21 the scale and bias are per group.
  if (node.input(1, 1).dim(0) != groups) {
    return channelsFirst(reshape(y, x.shape()) * node.input(1, 1) + node.input(2, 1));
  }
  const Value scaled = y * unsqueeze(node.input(1, 1), {1}) + unsqueeze(node.input(2, 1), {1});
  return channelsFirst(reshape(scaled, x.shape()));
}

Ints trailingAxes(const Node& node) {
  const int rank = node.input(0).rank();
  return axesBetween(normalizeAxis(node.integer("axis", -1), rank), rank);
}

Values layerNormalization(const Node& node) {
  const Value x = node.input(0);
  const Ints axes = trailingAxes(node);
  const double epsilon = node.real("epsilon", 1e-5f);
  Value y = norm(x, axes, epsilon) * node.input(1);
  if (node.has(2)) y = y + node.input(2);
  if (!node.wants(1) && !node.wants(2)) return {y};
  const Value stashed = cast(x, node.element("stash_type", DType::kF32));
  const Value center = mean(stashed, axes);
  return {y, center, 1 / sqrt(varianceAround(stashed, center, axes) + epsilon)};
}

Value rmsNormalization(const Node& node) {
  const Value y = norm(node.input(0), trailingAxes(node), node.real("epsilon", 1e-5f), false);
  return cast(y, node.input(1).element()) * node.input(1);
}

Values simplifiedLayerNormalization(const Node& node) {
  if (!node.wants(1)) return {rmsNormalization(node)};
  const Value x = cast(node.input(0), node.element("stash_type", DType::kF32));
  return {rmsNormalization(node),
          1 / sqrt(mean(x * x, trailingAxes(node)) + node.real("epsilon", 1e-5f))};
}

Value meanVarianceNormalization(const Node& node) {
  const Value x = widened(node.input(0));
  Ints axes = node.has("axes") ? node.integers("axes") : Ints{0, 2, 3};
  if (axes.empty()) axes = axesBetween(0, x.rank());
  if (node.opset() < 9 && node.flag("across_channels")) axes = {0, 1, 2, 3};
  const Value center = mean(x, axes);
  if (!node.flag("normalize_variance", true)) return cast(x - center, node.input(0).element());
  return cast((x - center) / (sqrt(varianceAround(x, center, axes)) + node.real("epsilon", 1e-9f)),
              node.input(0).element());
}

Value lpNormalization(const Node& node) {
  const Value x = widened(node.input(0));
  const int64_t p = node.integer("p", 2);
  if (p != 1 && p != 2) invalid("p must be 1 or 2, but is {}", p);
  const Value sum = reduce(Combiner::kSum, p == 1 ? abs(x) : x * x, {node.integer("axis", -1)});
  const Value length = p == 1 ? sum : sqrt(sum);
  return cast(x / where(equal(length, 0), 1, length), node.input(0).element());
}

Value localResponseNormalization(const Node& node) {
  const Value x = widened(channelsLast(node.input(0)));
  const int64_t size = node.integer("size");
  const int64_t channels = requireStatic(node.graph(), {x.dim(-1)}, "the number of channels")[0];
  constexpr int64_t kLargestSize = 4096;
  if (size < 1) invalid("the size must be positive, but is {}", size);
  if (size > kLargestSize) unsupported("its size is {}, but {} is the most", size, kLargestSize);
  Shape low(x.rank(), 0);
  Shape high(x.rank(), 0);
  low.back() = std::min((size - 1) / 2, channels);
  high.back() = std::min(size / 2, channels);
  const Value squares = pad(x * x, low, high);
  Value sum = sliceAxis(squares, -1, 0, channels);
  for (int64_t i = 1; i <= (low.back() + high.back()).value(); ++i) {
    sum = sum + sliceAxis(squares, -1, i, channels);
  }
  const Value base =
      node.real("bias", 1) + node.real("alpha", 1e-4f) / static_cast<double>(size) * sum;
  return channelsFirst(cast(x * power(base, -node.real("beta", 0.75)), node.input(0).element()));
}

Value imageScaler(const Node& node) {
  const std::vector<double> bias = node.reals("bias");
  const Value x = channelsLast(node.input(0)) * node.real("scale", 1);
  if (bias.empty()) return channelsFirst(x);
  return channelsFirst(
      x + constant(node.graph(), Constant::fromReals(x.element(), {std::ssize(bias)}, bias)));
}

}  // namespace

Operators normalizationOperators() {
  return {
      {"BatchNormalization", batchNormalization},
      {"GroupNormalization", groupNormalization},
      // The standard has withdrawn this one, but models converted from Core ML start with it.
      {"ImageScaler", imageScaler},
      {"InstanceNormalization", instanceNormalization},
      {"LRN", localResponseNormalization},
      {"LayerNormalization", layerNormalization},
      {"LpNormalization", lpNormalization},
      {"MeanVarianceNormalization", meanVarianceNormalization},
      {"RMSNormalization", rmsNormalization},
      // ONNX Runtime's optimizer writes this into the default domain.
      {"SimplifiedLayerNormalization", simplifiedLayerNormalization},
  };
}

}  // namespace partita::onnx
