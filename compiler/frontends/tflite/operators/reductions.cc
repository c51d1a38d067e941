// Reductions along axes and over segments, running sums and the largest elements.
#include <limits>
#include <set>

#include "compiler/frontends/tflite/operator_table.h"

namespace partita::tflite {
namespace {

// An axis may be listed twice, and a scalar ignores them all.
Ints reducedAxes(const Node& node) {
  const int rank = node.stored(0).rank();
  std::set<int64_t> axes;
  for (const int64_t axis : node.integers(1, "the axes")) {
    if (rank > 0) axes.insert(normalizeAxis(axis, rank));
  }
  return {axes.begin(), axes.end()};
}

// Quantizes first, so that the reshape moves stored elements.
Value finish(const Node& node, Value reduced, const Ints& axes) {
  const Value stored = storedAs(node.output(), reduced);
  return node.options<schema::ReducerOptions>().keep_dims() ? stored : squeeze(stored, axes);
}

template <Combiner kCombiner>
Value reduceReal(const Node& node) {
  const Ints axes = reducedAxes(node);
  return finish(node, reduce(kCombiner, node.real(0), axes), axes);
}

template <Combiner kCombiner>
Value reduceStored(const Node& node) {
  if (quantizationOf(node.input(0)) != quantizationOf(node.output())) {
    return reduceReal<kCombiner>(node);
  }
  const Ints axes = reducedAxes(node);
  return finish(node, reduce(kCombiner, node.stored(0), axes), axes);
}

Value average(const Node& node) {
  const Ints axes = reducedAxes(node);
  return finish(node, mean(node.real(0), axes), axes);
}

template <Combiner kCombiner>
Value positionOfExtreme(const Node& node) {
  const int64_t axis = node.integer(1, "the axis");
  return cast(squeeze(argReduce(kCombiner, node.stored(0), axis), {axis}), node.outputElement());
}

Value cumulativeSum(const Node& node) {
  const auto& options = node.options<schema::CumsumOptions>();
  const int64_t axis = node.integer(1, "the axis");
  return scan(Combiner::kSum, node.real(0), axis, options.exclusive(), options.reverse());
}

Values topK(const Node& node) {
  const Dim count = node.size(1);
  const Sorted sorted = sort(node.stored(0), -1, true, count);
  return {sorted.values, cast(sorted.positions, node.outputElement(1))};
}

// What an empty segment holds. For floats that is the largest finite number, not infinity.
double emptySegment(Combiner combiner, DType element) {
  const double highest =
      isFloat(element) ? std::numeric_limits<float>::max() : double(highestOf(element));
  switch (combiner) {
    case Combiner::kProduct: return 1;
    case Combiner::kMin: return highest;
    case Combiner::kMax: return isFloat(element) ? -highest : double(lowestOf(element));
    default: return 0;
  }
}

// Rows with a negative segment are dropped.
Value combineSegments(Combiner combiner, Value x, Value segments, const Dim& count) {
  requireRank("the data of segments", x, segments.rank());
  Shape shape(x.shape().begin() + segments.rank(), x.shape().end());
  shape.insert(shape.begin(), segments.type().count());
  const Value rows = reshape(x, shape);
  segments = reshape(segments, {shape[0]});
  segments = where(segments < 0, dimValue(x.graph(), count, segments.element()), segments);
  shape[0] = count;
  const Value empty = full(x.graph(), x.element(), shape, emptySegment(combiner, x.element()));
  return scatter(empty, segments, rows, combiner);
}

Value sortedSegmentSum(const Node& node) {
  const Value segments = check(node.real(1, 1), 0, Symbol::kLargest - 1,
                               "segment {} is outside 0 to {}", Symbol::kLargest - 1);
  const Dim count = bindDim(maximum(reduce(Combiner::kMax, segments, {0}), -1) + 1);
  return combineSegments(Combiner::kSum, node.real(0), segments, count);
}

template <Combiner kCombiner>
Value unsortedSegments(const Node& node) {
  const Dim count = node.size(2);
  const Value x = node.real(0);
  const Value segments =
      check(maximum(node.stored(1), -1), -1, count - 1, "index {} is outside an axis of {}", count);
  return combineSegments(kCombiner, x, segments, count);
}

}  // namespace

Operators reductionOperators() {
  return {
      {"ARG_MAX", &positionOfExtreme<Combiner::kMax>},
      {"ARG_MIN", &positionOfExtreme<Combiner::kMin>},
      {"CUMSUM", cumulativeSum, {Primitive::kScan}},
      {"MEAN", average},
      {"REDUCE_ALL", &reduceStored<Combiner::kMin>},
      {"REDUCE_ANY", &reduceStored<Combiner::kMax>},
      {"REDUCE_MAX", &reduceStored<Combiner::kMax>},
      {"REDUCE_MIN", &reduceStored<Combiner::kMin>},
      {"REDUCE_PROD", &reduceReal<Combiner::kProduct>},
      {"SEGMENT_SUM", sortedSegmentSum, {Primitive::kScatter}},
      {"SUM", &reduceReal<Combiner::kSum>},
      {"TOPK_V2", topK, {Primitive::kSort}},
      {"UNSORTED_SEGMENT_MAX", &unsortedSegments<Combiner::kMax>, {Primitive::kScatter}},
      {"UNSORTED_SEGMENT_MIN", &unsortedSegments<Combiner::kMin>, {Primitive::kScatter}},
      {"UNSORTED_SEGMENT_PROD", &unsortedSegments<Combiner::kProduct>, {Primitive::kScatter}},
      {"UNSORTED_SEGMENT_SUM", &unsortedSegments<Combiner::kSum>, {Primitive::kScatter}},
  };
}

}  // namespace partita::tflite
