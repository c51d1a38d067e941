#include "compiler/frontends/composites/resize.h"

#include <cmath>

#include "base/error.h"
#include "compiler/frontends/composites/tables.h"
#include "compiler/frontends/model_inputs.h"
#include "compiler/ir/expressions.h"

namespace partita {
namespace {

// More taps than this are summed by a reduction instead of one gather each.
constexpr int64_t kMostSeparateTaps = 4;

// One axis on its way from `input` to `size` positions. Positions are float32, as in the engines
// that models are made with: a nearest neighbour depends on how they round.
class AxisResizer {
 public:
  AxisResizer(Value x, const ResizedAxis& resized, const ResizeMethod& method)
      : graph_(x.graph()),
        x_(x),
        axis_(normalizeAxis(resized.axis, x.rank())),
        input_(x.dim(axis_)),
        resized_(resized),
        method_(method) {}

  Value result() const {
    const std::optional<int64_t> factor = wholeFactor();
    if (factor == 1 && method_.coordinates != Coordinates::kHalfPixelForNearest) return x_;
    if (method_.interpolation != Interpolation::kNearest) return interpolated();
    if (factor && repeatsEachElement(*factor)) return repeated(*factor);
    return gather(x_, tabulated(indices(rounded(positions()))), axis_);
  }

  // Whether each output position lies outside the input, shaped to broadcast.
  Value isOutside() const {
    const Value at = positions();
    return alongAxis(tabulated((at < 0) | (at > real(input_ - 1))));
  }

 private:
  Value real(const Dim& dim) const { return dimValue(graph_, dim, DType::kF32); }
  Value scale() const {
    return resized_.scale ? cast(resized_.scale, DType::kF32) : real(resized_.size) / real(input_);
  }
  Value alongAxis(Value table) const {
    Shape shape = table.shape();
    shape.resize(table.rank() + x_.rank() - axis_ - 1, 1);
    return reshape(table, shape);
  }
  Value indices(Value whole) const { return cast(clamp(whole, 0, real(input_ - 1)), DType::kI32); }

  std::optional<int64_t> wholeFactor() const {
    if (method_.coordinates == Coordinates::kCropAndResize || input_.typical() <= 0) return {};
    const int64_t factor = resized_.size.typical() / input_.typical();
    if (factor < 1 || input_ * factor != resized_.size) return {};
    if (!resized_.scale) return factor;
    const Constant* known = resized_.scale.asConstant();
    if (known != nullptr && known->splatValue() == static_cast<double>(factor)) return factor;
    return {};
  }

  bool repeatsEachElement(int64_t factor) const {
    const NearestRounding rounding = method_.rounding;
    switch (method_.coordinates) {
      case Coordinates::kAsymmetric:
        return rounding == NearestRounding::kFloor ||
               (factor == 2 && rounding == NearestRounding::kHalfDown);
      case Coordinates::kHalfPixelForNearest: return rounding == NearestRounding::kFloor;
      case Coordinates::kAlignCorners: return input_ == 1;
      default:
        return rounding == NearestRounding::kHalfDown || rounding == NearestRounding::kHalfUp;
    }
  }

  Value repeated(int64_t factor) const {
    Shape shape = x_.shape();
    shape.insert(shape.begin() + axis_ + 1, factor);
    const Value copies = broadcast(unsqueeze(x_, {axis_ + 1}), shape);
    shape = x_.shape();
    shape[axis_] = resized_.size;
    return reshape(copies, shape);
  }

  Value positions() const {
    const Value i = iota(graph_, DType::kF32, {resized_.size}, 0);
    const Value last = real(input_ - 1);
    const Value steps = real(resized_.size - 1);
    // The output's length before it is rounded down.
    const Value length = resized_.scale ? scale() * real(input_) : real(resized_.size);
    const auto unscaled = [&](Value at) {
      return method_.multipliesByStep ? at * (real(input_) / length) : at / scale();
    };
    switch (method_.coordinates) {
      case Coordinates::kHalfPixel: return unscaled(i + 0.5) - 0.5;
      case Coordinates::kHalfPixelSymmetric:
        return real(input_) / 2 * (1 - real(resized_.size) / length) + unscaled(i + 0.5) - 0.5;
      case Coordinates::kPytorchHalfPixel:
        return where(real(resized_.size) > 1, unscaled(i + 0.5) - 0.5, 0);
      case Coordinates::kHalfPixelForNearest: return unscaled(i + 0.5);
      case Coordinates::kAsymmetric: return unscaled(i);
      case Coordinates::kAlignCorners:
        return where(steps > 0, method_.multipliesByStep ? i * (last / steps) : i * last / steps,
                     0);
      case Coordinates::kCropAndResize: break;
    }
    const Value start = cast(resized_.start, DType::kF32);
    const Value end = cast(resized_.end, DType::kF32);
    return where(steps > 0, start * last + i * (end - start) * last / steps,
                 0.5 * (start + end) * last);
  }

  Value rounded(Value at) const {
    switch (method_.rounding) {
      case NearestRounding::kHalfDown: return ceil(at - 0.5);
      case NearestRounding::kHalfUp: return floor(at + 0.5);
      case NearestRounding::kFloor: return floor(at);
      default: return ceil(at);
    }
  }

  // How many elements the filter reaches on each side, once antialiasing has stretched it.
  Dim reachOf(Value shrink) const {
    constexpr int64_t kLongestReach = 1 << 21;
    const int64_t support = method_.interpolation == Interpolation::kLinear ? 1 : 2;
    if (!method_.antialias) return support;
    if (!resized_.scale) return max(ceilDiv(input_ * support, max(resized_.size, 1)), support);
    return bindDim(cast(ceil(static_cast<double>(support) / shrink), DType::kI64),
                   {support, kLongestReach}, 2 * support);
  }

  Value interpolated() const {
    const Value shrink = method_.antialias ? minimum(scale(), 1) : real(1);
    const Dim reach = reachOf(shrink);
    const Value at = positions();
    const Value taps = floor(at) + (iota(graph_, DType::kF32, {2 * reach, 1}, 0) - real(reach - 1));
    Value weights = interpolationWeight(abs(taps - at) * shrink, method_);
    if (method_.excludeOutside) weights = where((taps >= 0) & (taps < real(input_)), weights, 0);
    if (method_.excludeOutside || method_.antialias) {
      const Value total = reduce(Combiner::kSum, weights, {0});
      weights = weights / where(equal(total, 0), 1, total);
    }
    // A tap of weight zero must not bring in a NaN or an infinity. It reads the nearest element
    // instead, which counts anyway, with a weight that rounding loses. A select would cost each run
    // time, and a weight of zero would turn an infinity there into NaN.
    const Value isUnused = equal(weights, 0);
    const double negligible = x_.element() == DType::kF64 ? 0x1p-80 : 0x1p-32;
    weights = tabulated(where(isUnused, negligible, cast(weights, x_.element())));
    const Value sources = tabulated(indices(where(isUnused, floor(at + 0.5), taps)));
    if (!reach.isStatic() || 2 * reach.value() > kMostSeparateTaps) {
      const Value terms = gather(x_, sources, axis_) * alongAxis(weights);
      return squeeze(reduce(Combiner::kSum, terms, {axis_}), {axis_});
    }
    Value sum;
    for (int64_t tap = 0; tap < 2 * reach.value(); ++tap) {
      const auto row = [tap](Value table) { return squeeze(sliceAxis(table, 0, tap, 1), {0}); };
      const Value term = gather(x_, row(sources), axis_) * alongAxis(row(weights));
      sum = sum ? sum + term : term;
    }
    return sum;
  }

  Graph& graph_;
  Value x_;
  int axis_;
  Dim input_;
  const ResizedAxis& resized_;
  const ResizeMethod& method_;
};

}  // namespace

Value interpolationWeight(Value distance, const ResizeMethod& method) {
  if (method.interpolation == Interpolation::kLinear) return relu(1 - distance);
  const double a = method.cubicCoefficient;
  const Value near = ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  const Value far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a;
  // The zeros are exact whatever the coefficient, and a NaN stays one.
  return where((distance >= 2) | equal(distance, 1), 0, where(distance < 1, near, far));
}

Value resize(Value x, const std::vector<ResizedAxis>& axes, const ResizeMethod& method) {
  const DType element = x.element();
  const bool interpolates = method.interpolation != Interpolation::kNearest;
  if (interpolates && element != DType::kF64) x = cast(x, DType::kF32);
  Value outside;
  for (const ResizedAxis& axis : axes) {
    guard(x.graph(), axis.size, "cannot resize to a size of {}", {axis.size});
    const AxisResizer resizer(x, axis, method);
    if (method.coordinates == Coordinates::kCropAndResize) {
      outside = outside ? outside | resizer.isOutside() : resizer.isOutside();
    }
    x = resizer.result();
  }
  if (outside) x = where(outside, method.extrapolation, x);
  return cast(interpolates && !isFloat(element) ? unary(Unary::kRoundEven, x) : x, element);
}

}  // namespace partita
