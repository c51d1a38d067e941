// Operators that read or write at positions which are data.
#include "compiler/frontends/composites/indexing.h"

#include "compiler/frontends/onnx/operators/table.h"

namespace partita::onnx {
namespace {

constexpr NegativeIndices kFromEnd = NegativeIndices::kCountFromEnd;

Value gatherOf(const Node& node) {
  const Value x = node.input(0);
  const int axis = normalizeAxis(node.integer("axis", 0), x.rank());
  const Dim& size = x.dim(axis);
  const Value indices = checkIndices(node.input(1), size);
  const Constant* known = indices.asConstant();
  if (known == nullptr || known->count() != 1) return gather(x, indices, axis);
  // One position is a view, which costs nothing.
  Shape shape = x.shape();
  shape.erase(shape.begin() + axis);
  shape.insert(shape.begin() + axis, indices.rank(), 1);
  const int64_t index = known->toIntegers().front();
  return reshape(sliceAxis(x, axis, index < 0 ? size + index : index, 1), shape);
}

// Scatters input 2 into input 0 by the node's reduction.
Value scattered(const Node& node, const std::function<Value(Value, Value, Combiner)>& write) {
  constexpr Combiner kCombiners[] = {Combiner::kReplace, Combiner::kSum, Combiner::kProduct,
                                     Combiner::kMin, Combiner::kMax};
  const Value x = node.input(0), updates = node.input(2);
  const int reduction = node.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  if (reduction < std::ssize(kCombiners)) return write(x, updates, kCombiners[reduction]);
  const bool isReal = isFloat(x.element());
  const DType wide = isReal || bitsOf(x.element()) == 64 ? widened(x).element() : DType::kI64;
  const auto ones = [&](Value like) { return full(node.graph(), wide, like.shape(), 1); };
  const Value sums = write(cast(x, wide), cast(updates, wide), Combiner::kSum);
  const Value counts = write(ones(x), ones(updates), Combiner::kSum);
  const Value means = sums / counts;
  // Integers are rounded down.
  return cast(isReal ? means : where(means * counts > sums, means - 1, means), x.element());
}

Value gatherElementsOf(const Node& node) {
  return gatherElements(node.input(0), node.input(1), node.integer("axis", 0), kFromEnd);
}

Value gatherNdOf(const Node& node) {
  return gatherNd(node.input(0), node.input(1), node.integer("batch_dims", 0), kFromEnd);
}

Value scatterElementsOf(const Node& node) {
  return scattered(node, [&](Value x, Value updates, Combiner combiner) {
    return scatterElements(x, node.input(1), updates, node.integer("axis", 0), combiner, kFromEnd);
  });
}

Value scatterNdOf(const Node& node) {
  return scattered(node, [&](Value x, Value updates, Combiner combiner) {
    return scatterNd(x, node.input(1), updates, combiner, kFromEnd);
  });
}

Value flattened(Value x) { return reshape(x, {x.type().count()}); }

Value compress(const Node& node) {
  const Value x = node.has("axis") ? node.input(0) : flattened(node.input(0));
  const int64_t axis = node.integer("axis", 0);
  const Value mask = cast(node.input(1, 1), DType::kBool);
  return gather(x, truePositions(sliceAxis(mask, 0, 0, min(mask.dim(0), x.dim(axis)))), axis);
}

Values unique(const Node& node) {
  const int64_t axis = node.integer("axis", 0);
  const Value x = node.has("axis") ? moveAxis(node.input(0), axis, 0) : flattened(node.input(0));
  const UniqueRows found = uniqueRows(x, node.flag("sorted", true));
  return {moveAxis(found.rows, 0, axis), found.firstPositions, found.inverse, found.counts};
}

Value oneHot(const Node& node) {
  Graph& graph = node.graph();
  const int rank = node.input(0).rank() + 1;
  const int axis = normalizeAxis(node.integer("axis", -1), rank);
  const Dim depth = node.dim(1);
  const Value given = unsqueeze(cast(node.input(0), DType::kI64), {axis});
  const Value index =
      node.opset() < 11 ? given : where(given < 0, given + dimValue(graph, depth), given);
  Shape line(rank, 1);
  line[axis] = depth;
  const Value values = reshape(node.input(2), {2});
  return select(equal(index, iota(graph, DType::kI64, line, axis)), sliceAxis(values, 0, 1, 1),
                sliceAxis(values, 0, 0, 1));
}

Value trilu(const Node& node) {
  Graph& graph = node.graph();
  const Value x = node.input(0);
  const Value diagonal =
      iota(graph, DType::kI64, {1, x.dim(-1)}, 1) - iota(graph, DType::kI64, {x.dim(-2), 1}, 0);
  const Value k = node.has(1) ? cast(node.scalarInput(1), DType::kI64) : dimValue(graph, 0);
  return where(node.flag("upper", true) ? diagonal >= k : diagonal <= k, x, 0);
}

Value reverseSequence(const Node& node) {
  return reverseSequences(node.input(0), node.input(1), node.integer("batch_axis", 1),
                          node.integer("time_axis", 0));
}

}  // namespace

Operators indexingOperators() {
  using enum Primitive;
  return {
      {"Compress", compress, {kScan, kScatter}},
      {"Gather", gatherOf},
      {"GatherElements", gatherElementsOf},
      {"GatherND", gatherNdOf},
      {"NonZero",
       [](const Node& node) { return transpose(nonZeroCoordinates(node.input(0)), {1, 0}); },
       {kScan, kScatter}},
      {"OneHot", oneHot},
      {"ReverseSequence", reverseSequence},
      {"Scatter", scatterElementsOf, {kScatter}},
      {"ScatterElements", scatterElementsOf, {kScatter}},
      {"ScatterND", scatterNdOf, {kScatter}},

      {"Trilu", trilu},
      {"Unique", unique, {kScan, kScatter, kSort}},
  };
}

}  // namespace partita::onnx
