// Resize and its predecessor, Upsample.
#include "compiler/frontends/composites/resize.h"
#include "compiler/frontends/onnx/operators/table.h"
#include "compiler/frontends/onnx/scope.h"

namespace partita::onnx {
namespace {

bool isGiven(const Node& node, int index) {
  return node.has(index) && node.input(index).type().count() != 0;
}

Value entry(Value vector, size_t index) {
  return reshape(sliceAxis(vector, 0, static_cast<int64_t>(index), 1), {});
}

Value real(Graph& graph, const Dim& dim) { return dimValue(graph, dim, DType::kF32); }

Dim wholeSize(const Node& node, Value size) {
  return node.scope().dimsOf(cast(size, DType::kI64), {0, Symbol::kLargest}).front();
}

std::vector<ResizedAxis> byScales(const Node& node, const Ints& axes, Value scales) {
  scales = reshape(cast(scales, DType::kF32), {std::ssize(axes)});
  std::vector<ResizedAxis> resized;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Value scale = entry(scales, i);
    const Value size = real(node.graph(), node.input(0).dim(axes[i])) * scale;
    resized.push_back({axes[i], wholeSize(node, size), scale});
  }
  return resized;
}

std::vector<ResizedAxis> bySizes(const Node& node, const Ints& axes) {
  Graph& graph = node.graph();
  const Value x = node.input(0);
  const Shape sizes = node.dims(3);
  if (sizes.size() != axes.size())
    invalid("there are {} sizes for {} axes", sizes.size(), axes.size());
  const int policy =
      node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  Value scale;
  for (size_t i = 0; policy != 0 && i < axes.size(); ++i) {
    const Value ratio = real(graph, sizes[i]) / real(graph, x.dim(axes[i]));
    scale = scale ? binary(policy == 1 ? Binary::kMin : Binary::kMax, scale, ratio) : ratio;
  }
  std::vector<ResizedAxis> resized;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim size = scale ? wholeSize(node, scale * real(graph, x.dim(axes[i])) + 0.5) : sizes[i];
    resized.push_back({axes[i], size, scale});
  }
  return resized;
}

ResizeMethod methodOf(const Node& node) {
  const int mode = node.choice("mode", {"nearest", "linear", "cubic", "bilinear"});
  const auto interpolation = mode == 3 ? Interpolation::kLinear : static_cast<Interpolation>(mode);
  if (node.opset() < 11) return {interpolation, Coordinates::kAsymmetric, NearestRounding::kFloor};
  // Both lists are in the order of their enumerations.
  return {interpolation,
          static_cast<Coordinates>(node.choice(
              "coordinate_transformation_mode",
              {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn",
               "align_corners", "asymmetric", "tf_crop_and_resize"})),
          static_cast<NearestRounding>(node.choice(
              "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
          node.real("cubic_coeff_a", -0.75),
          node.flag("exclude_outside"),
          node.flag("antialias"),
          node.real("extrapolation_value", 0)};
}

// Toward zero. A rounding error must not turn a flat region of 100 into 99.
Value truncated(Value x, DType element) {
  constexpr double kRoundingError = 1e-4;
  const Value nearest = unary(Unary::kRoundEven, x);
  return cast(where(abs(x - nearest) < kRoundingError, nearest, x), element);
}

// Images are resized channels-last, where each gather moves whole rows of channels.
Value resizeImage(Value x, std::vector<ResizedAxis> axes, const ResizeMethod& method) {
  // The standard does not say how integers round. ONNX Runtime truncates, unless it antialiases.
  if (isInteger(x.element()) && method.interpolation == Interpolation::kLinear &&
      !method.antialias) {
    return truncated(resizeImage(cast(x, DType::kF32), axes, method), x.element());
  }
  if (x.rank() < 4) return resize(x, axes, method);
  for (ResizedAxis& each : axes) {
    const int axis = normalizeAxis(each.axis, x.rank());
    if (axis == 1 && each.size != x.dim(1)) return resize(x, axes, method);
  }
  for (ResizedAxis& each : axes) {
    const int axis = normalizeAxis(each.axis, x.rank());
    each.axis = axis == 1 ? x.rank() - 1 : std::max(axis - 1, 0);
  }
  return channelsFirst(resize(channelsLast(x), axes, method));
}

// Before opset 11 the nearest neighbour is the one before along an axis that grows, and the one
// after along an axis that shrinks.
Value resizeWithOldRounding(Value x, const std::vector<ResizedAxis>& axes, ResizeMethod method) {
  std::vector<ResizedAxis> growing;
  std::vector<ResizedAxis> shrinking;
  for (const ResizedAxis& axis : axes) {
    const bool shrinks = requireConstant(axis.scale, "the scales").toReals().front() < 1;
    (shrinks ? shrinking : growing).push_back(axis);
  }
  x = resizeImage(x, growing, method);
  method.rounding = NearestRounding::kCeil;
  return resizeImage(x, shrinking, method);
}

Value resizeOf(const Node& node) {
  const Value x = node.input(0);
  const Ints axes = node.has("axes") ? node.integers("axes") : axesBetween(0, x.rank());
  const ResizeMethod method = methodOf(node);
  const int scales = node.opset() < 11 ? 1 : 2;
  if (isGiven(node, scales) == isGiven(node, 3)) invalid("it needs either scales or sizes");
  std::vector<ResizedAxis> resized = node.opset() >= 11 && isGiven(node, 3)
                                         ? bySizes(node, axes)
                                         : byScales(node, axes, node.input(scales));
  if (node.opset() < 11 && method.interpolation == Interpolation::kNearest) {
    return resizeWithOldRounding(x, resized, method);
  }
  if (method.coordinates == Coordinates::kCropAndResize) {
    const Value region = reshape(node.input(1), {2 * std::ssize(axes)});
    for (size_t i = 0; i < axes.size(); ++i) {
      resized[i].start = entry(region, i);
      resized[i].end = entry(region, i + axes.size());
    }
  }
  return resizeImage(x, resized, method);
}

Value upsample(const Node& node) {
  const std::vector<double> listed =
      node.opset() < 7 && !node.has("scales")
          ? std::vector<double>{1, 1, node.real("height_scale"), node.real("width_scale")}
          : node.reals("scales");
  const Value scales =
      node.has(1)
          ? node.input(1)
          : constant(node.graph(), Constant::fromReals(DType::kF32, {std::ssize(listed)}, listed));
  const Value x = node.input(0);
  return resizeImage(x, byScales(node, axesBetween(0, x.rank()), scales), methodOf(node));
}

}  // namespace

Operators resizeOperators() { return {{"Resize", resizeOf}, {"Upsample", upsample}}; }

}  // namespace partita::onnx
