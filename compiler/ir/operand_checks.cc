#include "compiler/ir/operand_checks.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/ir/namesakes.h"

namespace partita {
namespace {

// Whether `a` is min(b, limit), as the size of a table sliced to a sequence's length is.
bool isCapped(const Dim& a, const Dim& b) {
  if (a.terms().size() != 1) return false;
  const std::shared_ptr<const Atom> atom = a.terms()[0].factors[0];
  if (atom->kind != Atom::Kind::kMin || toDim(atom) != a) return false;
  return (atom->left == b && provablyLess(0, atom->right)) ||
         (atom->right == b && provablyLess(0, atom->left));
}

// The size that two sizes broadcast to, provided that they do.
Dim commonSize(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.isStatic() || isCapped(b, a)) return a;
  if (b.isStatic() || isCapped(a, b)) return b;
  return areEqualByHints(a, b) ? preferredOf(a, b) : broadcastDim(a, b);
}

[[noreturn]] void refuseToBroadcast(std::string_view what, const Values& operands) {
  std::vector<std::string> shapes;
  for (const Value operand : operands) shapes.push_back(describe(operand.shape()));
  malformed("{} cannot broadcast the shapes {} together", what, fmt::join(shapes, " and "));
}

}  // namespace

Value build(Primitive primitive, const Values& operands, const Attributes& attributes,
            TensorType result) {
  return operands.front().graph().create(primitive, operands, attributes, {std::move(result)})[0];
}

void requireElement(bool accepted, std::string_view what, Value x) {
  if (!accepted) malformed("{} does not take {} tensors", what, x.element());
}

void requireSameElement(std::string_view what, Value a, Value b) {
  if (a.element() != b.element()) {
    malformed("{} needs operands of one element type, but has {} and {}", what, a.type().str(),
              b.type().str());
  }
}

void requireRank(std::string_view what, Value x, int least, int most) {
  if (x.rank() < least || x.rank() > most) {
    malformed("{} needs {}{} axes, but its operand has the shape {}", what,
              least == most ? "" : "at least ", least, describe(x.shape()));
  }
}

Value asScalar(std::string_view what, Value x, DType element) {
  if (x.element() != element || (isStatic(x.shape()) && x.type().count() != 1)) {
    malformed("{} must be one {} value, but is {}", what, element, x.type().str());
  }
  return reshape(x, {});
}

Ints normalizeAxes(const Ints& axes, int rank) {
  Ints sorted;
  for (const int64_t axis : axes) sorted.push_back(normalizeAxis(axis, rank));
  std::ranges::sort(sorted);
  if (std::ranges::adjacent_find(sorted) != sorted.end()) {
    malformed("the axes {} name one axis twice", axes);
  }
  return sorted;
}

Dim unify(Graph& graph, std::string_view what, const Dim& a, const Dim& b) {
  if (a == b) return a;
  guard(graph, min(a - b, b - a), fmt::format("{} must be equal, but are {{}} and {{}}", what),
        {a, b});
  if (areEqualByHints(a, b)) return preferredOf(a, b);
  return b.isStatic() ? b : a;
}

Value withShape(Value x, const Shape& shape) {
  return x.shape() == shape ? x : build(Primitive::kReshape, {x}, {}, {x.element(), shape});
}

Value withRank(Value x, size_t rank) {
  Shape shape = x.shape();
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return withShape(x, shape);
}

Shape alignOperands(std::string_view what, Values& operands, size_t ownAxes) {
  const size_t rank = std::ranges::max(operands, {}, &Value::rank).rank();
  Shape common(rank - ownAxes, 1);
  for (const Value operand : operands) {
    for (size_t axis = rank - operand.rank(); axis < common.size(); ++axis) {
      const Dim& size = operand.shape()[axis + operand.rank() - rank];
      Dim& result = common[axis];
      if (size.isStatic() && result.isStatic() && size != 1 && result != 1 && size != result) {
        refuseToBroadcast(what, operands);
      }
      result = commonSize(result, size);
    }
  }
  for (Value& operand : operands) {
    operand = withRank(operand, rank);
    Shape shape = operand.shape();
    for (size_t axis = 0; axis < common.size(); ++axis) {
      if (shape[axis] != 1) shape[axis] = common[axis];
    }
    if (shape != operand.shape()) operand = broadcast(operand, shape);
  }
  return common;
}

}  // namespace partita
