#include "compiler/ir/expressions.h"

#include <algorithm>
#include <numeric>

#include "compiler/ir/operand_checks.h"

namespace partita {
namespace {

// The operand as a tensor. A number takes the element type of `beside`.
Value tensorOf(const Operand& operand, const Operand& beside) {
  if (operand.tensor) return operand.tensor;
  if (!beside.tensor) fail(ErrorCode::kInternal, "an expression needs at least one tensor");
  return scalar(beside.tensor.graph(), beside.tensor.element(), operand.number);
}

Value apply(Binary function, const Operand& a, const Operand& b) {
  const Value left = tensorOf(a, b);
  return binary(function, left, tensorOf(b, a));
}

Value apply(Predicate predicate, const Operand& a, const Operand& b) {
  const Value left = tensorOf(a, b);
  return compare(predicate, left, tensorOf(b, a));
}

}  // namespace

Value operator+(Operand a, Operand b) { return apply(Binary::kAdd, a, b); }
Value operator-(Operand a, Operand b) { return apply(Binary::kSub, a, b); }
Value operator*(Operand a, Operand b) { return apply(Binary::kMul, a, b); }
Value operator/(Operand a, Operand b) { return apply(Binary::kDiv, a, b); }
Value operator-(Value x) { return unary(Unary::kNeg, x); }
Value operator<(Operand a, Operand b) { return apply(Predicate::kLess, a, b); }
Value operator<=(Operand a, Operand b) { return apply(Predicate::kLessEqual, a, b); }
Value operator>(Operand a, Operand b) { return apply(Predicate::kGreater, a, b); }
Value operator>=(Operand a, Operand b) { return apply(Predicate::kGreaterEqual, a, b); }
Value operator&(Operand a, Operand b) { return apply(Binary::kAnd, a, b); }
Value operator|(Operand a, Operand b) { return apply(Binary::kOr, a, b); }
Value operator~(Value x) { return unary(Unary::kNot, x); }
Value equal(Operand a, Operand b) { return apply(Predicate::kEqual, a, b); }
Value notEqual(Operand a, Operand b) { return apply(Predicate::kNotEqual, a, b); }
Value minimum(Operand a, Operand b) { return apply(Binary::kMin, a, b); }
Value maximum(Operand a, Operand b) { return apply(Binary::kMax, a, b); }
Value power(Operand a, Operand b) { return apply(Binary::kPow, a, b); }
Value clamp(Value x, Operand low, Operand high) { return minimum(maximum(x, low), high); }

Value where(Value condition, Operand whenTrue, Operand whenFalse) {
  const Value first = tensorOf(whenTrue, whenFalse);
  return select(condition, first, tensorOf(whenFalse, whenTrue));
}

Value full(Graph& graph, DType element, const Shape& shape, double value) {
  return broadcast(scalar(graph, element, value), shape);
}

Value dimValue(Graph& graph, const Dim& dim, DType element) {
  if (!dim.isStatic()) return cast(dims(graph, {dim}, {}), element);
  return constant(graph, Constant::fromIntegers(element, {}, Ints{dim.value()}));
}

int normalizeAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) malformed("a tensor of rank {} has no axis {}", rank, axis);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Value unsqueeze(Value x, const Ints& axes) {
  Shape shape = x.shape();
  for (const int64_t axis : normalizeAxes(axes, x.rank() + static_cast<int>(axes.size()))) {
    shape.insert(shape.begin() + axis, 1);
  }
  return withShape(x, shape);
}

Value squeeze(Value x, const Ints& axes) {
  const Ints sorted = normalizeAxes(axes, x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim& size = x.dim(axis);
    if (!std::ranges::binary_search(sorted, axis)) {
      shape.push_back(size);
    } else if (size != 1) {
      guard(x.graph(), min(size - 1, 1 - size),
            fmt::format("cannot squeeze axis {}, whose size is {{}}", axis), {size});
    }
  }
  return withShape(x, shape);
}

Value moveAxis(Value x, int64_t from, int64_t to) {
  const int moved = normalizeAxis(from, x.rank());
  Ints permutation(x.rank());
  std::iota(permutation.begin(), permutation.end(), 0);
  permutation.erase(permutation.begin() + moved);
  permutation.insert(permutation.begin() + normalizeAxis(to, x.rank()), moved);
  return transpose(x, permutation);
}

Value sliceAxis(Value x, int64_t axis, const Dim& start, const Dim& size, int64_t step) {
  axis = normalizeAxis(axis, x.rank());
  Shape starts(x.rank(), 0);
  Ints steps(x.rank(), 1);
  Shape sizes = x.shape();
  starts[axis] = start;
  steps[axis] = step;
  sizes[axis] = size;
  return slice(x, starts, steps, sizes);
}

Value mean(Value x, const Ints& axes) {
  Dim count = 1;
  for (const int64_t axis : axes) count = count * x.dim(axis);
  const auto sum = [&](Value terms) { return reduce(Combiner::kSum, terms, axes); };
  // A sum in x's own type would overflow long before the mean does.
  if (isFloat(x.element())) {
    const Value total = sum(bitsOf(x.element()) < 32 ? cast(x, DType::kF32) : x);
    return cast(total / dimValue(x.graph(), count, total.element()), x.element());
  }
  if (bitsOf(x.element()) < 64) {
    return cast(sum(cast(x, DType::kI64)) / dimValue(x.graph(), count), x.element());
  }
  // No integer is wider, so the quotients and the remainders are summed apart.
  const Value divisor = dimValue(x.graph(), count, x.element());
  const Value remainders = sum(binary(Binary::kRem, x, divisor));
  const Value whole = sum(x / divisor) + remainders / divisor;
  const Value rest = binary(Binary::kRem, remainders, divisor);
  // The mean is whole + rest / count, rounded toward zero.
  return where((whole > 0) & (rest < 0), whole - 1,
               where((whole < 0) & (rest > 0), whole + 1, whole));
}

}  // namespace partita
