// Both operators reduce a tensor of regions x rows x taps x columns x taps x channels, which is
// never stored. Where a region's size decides its number of taps, a loop takes one region at a
// time, so that each costs what its own size needs.
#include "compiler/frontends/onnx/operators/regions.h"

#include <array>
#include <limits>

#include "compiler/ir/operand_checks.h"

namespace partita::onnx {
namespace {

constexpr int kRank = 5;  // without the channels
constexpr int64_t kTypicalTaps = 3;

Value real(Value like, const Dim& dim) { return dimValue(like.graph(), dim, like.element()); }

// Each position along one of the five axes.
Value counter(Value like, const Dim& size, int axis) {
  Shape shape(kRank, 1);
  shape[axis] = size;
  return iota(like.graph(), like.element(), shape, axis);
}

Value column(Value regions, int64_t index) {
  return unsqueeze(sliceAxis(regions, 1, index, 1), {2, 3, 4});
}

// The largest of some counts, as a size of at least 1.
Dim largestOf(Value counts) {
  const Value largest = reduce(Combiner::kMax, counts, axesBetween(0, counts.rank()));
  return bindDim(maximum(cast(largest, DType::kI64), 1), {1, Symbol::kLargest}, kTypicalTaps);
}

class Images {
 public:
  explicit Images(Value channelsLast)
      : shape_(channelsLast.shape()),
        pixels_(reshape(channelsLast, {shape_[0] * shape_[1] * shape_[2], shape_[3]})) {}

  const Dim& size(int axis) const { return shape_[axis + 1]; }

  // The regions' positions in the batch, which come from the model.
  Value checked(Value items) const {
    return checkIndices(cast(items, DType::kI64), shape_[0], NegativeIndices::kFail);
  }

  // `items` is one position in the batch for each region. `at` holds whole rows and columns, as
  // floats, which are clamped to the image.
  Value pixelsAt(Value items, const std::array<Value, 2>& at) const {
    // Few processors have vector arithmetic for all of int64.
    const bool isSmall = pixels_.dim(0).bounds().max <= std::numeric_limits<int32_t>::max();
    const DType counting = isSmall ? DType::kI32 : DType::kI64;
    Value index = unsqueeze(cast(items, counting), {1, 2, 3, 4});
    for (int axis = 0; axis < 2; ++axis) {
      const Value length = dimValue(index.graph(), size(axis), counting);
      index = index * length + clamp(cast(at[axis], counting), 0, length - 1);
    }
    return gather(pixels_, index, 0);
  }

 private:
  Shape shape_;
  Value pixels_;
};

// Takes some regions and their positions in the batch. Gives regions x rows x columns x channels.
using Pooling = std::function<Value(Value regions, Value items)>;

Value regionByRegion(Value regions, Value items, const Pooling& pooling) {
  const auto one = [&](Value iteration, const Values& /*carried*/) {
    const Value at = reshape(iteration, {1});
    return Iteration{
        .stacked = {squeeze(pooling(gather(regions, at, 0), gather(items, at, 0)), {0})}};
  };
  return loop(dimValue(regions.graph(), regions.dim(0)), {}, {}, one)[0];
}

// Along one axis, the two neighbours of each sample of each bin.
struct Taps {
  Value position, weight, isOutside;
  Value samples;  // in each bin
};

Taps alignedTaps(Value regions, int axis, const Dim& bins, const Dim& size, int64_t ratio,
                 bool isHalfPixel) {
  const Value start = column(regions, 1 - axis);
  const Value extent = column(regions, 3 - axis) - start;
  const Value bin = (isHalfPixel ? extent : maximum(extent, 1)) / real(regions, bins);
  const Value binStart =
      start - (isHalfPixel ? 0.5 : 0) + counter(regions, bins, 2 * axis + 1) * bin;
  const Value samples = ratio > 0 ? real(regions, ratio) : relu(ceil(bin));
  Dim taken = ratio;
  Value skipped = real(regions, 0);
  if (ratio <= 0) {
    // These samples are more than half a pixel apart, so a run of this length covers the image and
    // one sample beyond it. The rest of a huge bin adds nothing.
    const Value run = minimum(samples, 2 * real(regions, size) + 6);
    taken = largestOf(run);
    skipped = clamp(floor((-1 - binStart) * (samples / bin)) - 1, 0, samples - run);
  }
  const Value half = counter(regions, 2 * taken, 2 * axis + 2) * 0.5;
  const Value isUpper = half > floor(half);
  const Value at = binStart + (skipped + floor(half) + 0.5) * bin / maximum(samples, 1);
  const Value inside = clamp(at, 0, real(regions, size - 1));
  const Value fraction = inside - floor(inside);
  return {floor(inside) + cast(isUpper, regions.element()), where(isUpper, fraction, 1 - fraction),
          (at < -1) | (at > real(regions, size)), samples};
}

}  // namespace

Value roiAlign(const Node& node) {
  const Images images(widened(channelsLast(node.input(0, 4))));
  const bool isHalfPixel =
      node.opset() >= 16 &&
      node.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
  const int64_t ratio = node.integer("sampling_ratio", 0);
  const bool takesMax = node.choice("mode", {"avg", "max"}) == 1;
  const Ints bins{node.integer("output_height", 1), node.integer("output_width", 1)};
  if (std::ranges::min(bins) < 1) invalid("an output cannot have a size of {}", describe(bins));
  const auto pooling = [&](Value regions, Value items) {
    const Taps y = alignedTaps(regions, 0, bins[0], images.size(0), ratio, isHalfPixel);
    const Taps x = alignedTaps(regions, 1, bins[1], images.size(1), ratio, isHalfPixel);
    const Value terms =
        images.pixelsAt(items, {y.position, x.position}) * unsqueeze(y.weight * x.weight, {-1});
    const Value combined =
        reduce(takesMax ? Combiner::kMax : Combiner::kSum,
               where(unsqueeze(y.isOutside | x.isOutside, {-1}), 0, terms), {2, 4});
    const Value count = unsqueeze(y.samples * x.samples, {-1});
    return squeeze(where(equal(count, 0), 0, takesMax ? combined : combined / count), {2, 4});
  };
  const Value regions = widened(node.input(1, 2)) * node.real("spatial_scale", 1);
  const Value items = images.checked(node.input(2, 1));
  unify(node.graph(), "the numbers of regions and of batch indices", regions.dim(0), items.dim(0));
  const Value y = ratio > 0 ? pooling(regions, items) : regionByRegion(regions, items, pooling);
  return channelsFirst(cast(y, node.input(0).element()));
}

// Every bin of a region takes as many taps as the longest, by repeating its own last one.
Value maxRoiPool(const Node& node) {
  const Images images(channelsLast(node.input(0, 4)));
  const Ints bins = node.integers("pooled_shape");
  if (bins.size() != 2 || std::ranges::min(bins) < 1) invalid("the pooled shape needs two sizes");
  const auto pooling = [&](Value corners, Value items) {
    std::array<Value, 2> at, isFilled;
    for (int axis = 0; axis < 2; ++axis) {
      const Value start = column(corners, 1 - axis);
      const Value length =
          maximum(column(corners, 3 - axis) - start + 1, 1) / real(corners, bins[axis]);
      const Value bin = counter(corners, bins[axis], 2 * axis + 1);
      const Value size = real(corners, images.size(axis));
      const Value first = clamp(floor(bin * length) + start, 0, size);
      const Value end = clamp(ceil((bin + 1) * length) + start, 0, size);
      at[axis] = minimum(first + counter(corners, largestOf(end - first), 2 * axis + 2), end - 1);
      isFilled[axis] = end > first;
    }
    const Value largest = reduce(Combiner::kMax, images.pixelsAt(items, at), {2, 4});
    return squeeze(where(unsqueeze(isFilled[0] & isFilled[1], {-1}), largest, 0), {2, 4});
  };
  const Value regions = widened(node.input(1, 2));
  if (regions.dim(1).isStatic() && regions.dim(1) != 5) invalid("a region must have 5 numbers");
  const Value scaled = sliceAxis(regions, 1, 1, 4) * node.real("spatial_scale", 1);
  const Value corners = unary(Unary::kSign, scaled) * floor(abs(scaled) + 0.5);
  const Value items = images.checked(squeeze(sliceAxis(regions, 1, 0, 1), {1}));
  return channelsFirst(regionByRegion(corners, items, pooling));
}

}  // namespace partita::onnx
