// Operators that read or change a shape and leave the elements in order.
#include "compiler/frontends/onnx/operators/table.h"
#include "compiler/frontends/onnx/scope.h"

namespace partita::onnx {
namespace {

Value shapeOf(const Node& node) {
  const Shape& shape = node.input(0).shape();
  const auto rank = std::ssize(shape);
  const auto position = [rank](int64_t at) {
    return std::clamp<int64_t>(at < 0 ? at + rank : at, 0, rank);
  };
  const int64_t start = position(node.integer("start", 0));
  const int64_t end = std::max(start, position(node.integer("end", rank)));
  return dimsVector(node.graph(), {shape.begin() + start, shape.begin() + end});
}

// The size that makes up `count` elements with the others. Cancelling the factors that the two
// share first keeps batch x 12 x 64 -> batch x -1 at 768, whatever the batch.
Dim inferredSize(Shape whole, const Shape& others) {
  Dim divisor = 1;
  for (const Dim& size : others) {
    const auto same = std::ranges::find(whole, size);
    if (same == whole.end() || size == 0) {
      divisor = divisor * size;
    } else {
      whole.erase(same);
    }
  }
  if (divisor == 0) invalid("cannot infer a size beside one that is 0");
  return floorDiv(product(whole), divisor);
}

// For a shape that arrives as data, where only the run can tell which entries are 0 or -1.
Shape resolvedAtRunTime(const Node& node, Value x, bool copiesZeros) {
  Graph& graph = node.graph();
  Value sizes = cast(node.input(1, 1), DType::kI64);
  if (copiesZeros) {
    Shape own = x.shape();
    own.resize(requireStatic(graph, sizes.shape(), "the rank of the result")[0], 0);
    sizes = where(equal(sizes, 0), dimsVector(graph, own), sizes);
  }
  const Value isOpen = equal(sizes, -1);
  const Value rest = reduce(Combiner::kProduct, where(isOpen, 1, sizes), {0});
  return node.scope().dimsOf(where(isOpen, dimValue(graph, x.type().count()) / rest, sizes),
                             {0, Symbol::kLargest});
}

Value reshapeTo(const Node& node) {
  const Value x = node.input(0);
  const bool copiesZeros = !node.flag("allowzero");
  if (node.opset() >= 5 && !node.input(1).asDims() &&
      !node.input(1).producedBy(Primitive::kConcat)) {
    return reshape(x, resolvedAtRunTime(node, x, copiesZeros));
  }
  const Ints listed = node.opset() < 5 ? node.integers("shape") : Ints();
  Shape shape =
      node.opset() < 5 ? Shape(listed.begin(), listed.end()) : node.dims(1, {-1, Symbol::kLargest});
  std::optional<size_t> open;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == -1) {
      if (open) invalid("the shape {} has more than one -1", describe(shape));
      open = axis;
    } else if (shape[axis] == 0 && copiesZeros) {
      shape[axis] = x.dim(static_cast<int64_t>(axis));
    } else if (const Symbol* symbol = shape[axis].asSymbol(); symbol && symbol->bounds.min < 0) {
      return reshape(x, resolvedAtRunTime(node, x, copiesZeros));
    }
  }
  if (open) {
    Shape others = shape;
    others.erase(others.begin() + static_cast<int64_t>(*open));
    shape[*open] = inferredSize(x.shape(), others);
  }
  return reshape(x, shape);
}

Value flatten(const Node& node) {
  const Value x = node.input(0);
  const int64_t given = node.integer("axis", 1);
  const int axis = given == x.rank() ? x.rank() : normalizeAxis(given, x.rank());
  const std::span<const Dim> shape = x.shape();
  return reshape(x, {product(shape.first(axis)), product(shape.subspan(axis))});
}

bool isSetByInputs(Graph& graph, const Dim& size) {
  Shape given;
  for (const Value input : graph.body().arguments()) {
    given.insert(given.end(), input.shape().begin(), input.shape().end());
  }
  return std::ranges::all_of(size.symbols(), [&](const Symbol& symbol) {
    return std::ranges::count(given, Dim(symbol)) > 0;
  });
}

// With no axes, each dynamic size decides the rank. One that depends on data is taken to stay.
Value squeezeAxes(const Node& node) {
  const Value x = node.input(0);
  Ints axes = node.integersOrInput("axes", 13, 1);
  if (!axes.empty()) return squeeze(x, axes);
  Ints kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim& size = x.dim(axis);
    if (provablyLess(1, size) || size == 0) continue;
    std::optional<bool> isOne = size == 1;
    if (!size.isStatic() && isSetByInputs(node.graph(), size))
      isOne = node.scope().takesForOne(size);
    if (!isOne) throw UndecidedRank{size};
    (*isOne ? axes : kept).push_back(axis);
  }
  for (const int64_t axis : kept) {
    guard(node.graph(), max(x.dim(axis) - 1, 1 - x.dim(axis)) - 1,
          fmt::format("axis {} is 1, but Squeeze was compiled to keep it", axis));
  }
  return squeeze(x, axes);
}

Value expand(const Node& node) {
  const Value x = node.input(0);
  Shape shape = node.dims(1);
  if (std::ssize(shape) < x.rank()) shape.insert(shape.begin(), x.rank() - shape.size(), 1);
  for (int axis = 0; axis < x.rank(); ++axis) {
    Dim& size = shape[shape.size() - x.rank() + axis];
    const Dim& own = x.dim(axis);
    if (own == 1 || own == size) continue;
    if (size == 1 || (own.isStatic() && !size.isStatic())) {
      guard(node.graph(), -min(max(size - 1, 1 - size), max(size - own, own - size)),
            "a dimension of {} cannot expand to {}", {own, size});
      size = own;
    } else if (!size.isStatic()) {
      size = broadcastDim(own, size);
    }
  }
  return broadcast(x, shape);
}

}  // namespace

Operators shapeOperators() {
  return {
      {"Expand", expand},
      {"Flatten", flatten},
      {"Reshape", reshapeTo},
      {"Shape", shapeOf},
      {"Size",
       [](const Node& node) { return dimValue(node.graph(), node.input(0).type().count()); }},
      {"Squeeze", squeezeAxes},
      {"Unsqueeze",
       [](const Node& node) {
         return unsqueeze(node.input(0), node.integersOrInput("axes", 13, 1));
       }},
  };
}

}  // namespace partita::onnx
