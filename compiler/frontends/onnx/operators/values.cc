// Operators that make a tensor from attributes or sizes, or change only its type.
#include "compiler/frontends/onnx/operators/table.h"
#include "compiler/frontends/onnx/scope.h"

namespace partita::onnx {
namespace {

Value constantOf(const Node& node) {
  Graph& graph = node.graph();
  for (const std::string_view name : {"value", "sparse_value"}) {
    if (node.has(name)) return constant(graph, node.tensor(name));
  }
  if (node.has("value_float")) return scalar(graph, DType::kF32, node.real("value_float"));
  if (node.has("value_int")) return dimValue(graph, node.integer("value_int"));
  if (node.has("value_floats")) {
    const std::vector<double> values = node.reals("value_floats");
    return constant(graph, Constant::fromReals(DType::kF32, {std::ssize(values)}, values));
  }
  if (node.has("value_ints")) {
    const Ints values = node.integers("value_ints");
    return constant(graph, Constant::fromIntegers(DType::kI64, {std::ssize(values)}, values));
  }
  if (node.has("value_string") || node.has("value_strings")) {
    unsupported("strings are not supported");
  }
  invalid("it has no value");
}

Value constantOfShape(const Node& node) {
  const Value fill = node.has("value") ? constant(node.graph(), node.tensor("value").reshaped({}))
                                       : scalar(node.graph(), DType::kF32, 0);
  return broadcast(fill, node.dims(0));
}

Value eyeLike(const Node& node) {
  const Value x = node.input(0, 2);
  const Value rows = iota(node.graph(), DType::kI64, {x.dim(0), 1}, 0);
  const Value columns = iota(node.graph(), DType::kI64, {1, x.dim(1)}, 1);
  return cast(equal(columns - rows, dimValue(node.graph(), node.integer("k", 0))),
              node.element("dtype", x.element()));
}

Dim rangeLength(const Node& node, Value start, Value limit, Value delta) {
  if (delta.asConstant() != nullptr && delta.asConstant()->splatValue() == 0) {
    invalid("a range's step must not be 0");
  }
  const bool isReal = isFloat(start.element());
  if (!isReal && delta.asConstant() != nullptr) {
    const int64_t step = delta.asConstant()->toIntegers().front();
    const Value span = cast(limit, DType::kI64) - cast(start, DType::kI64);
    // As a position, the span is clamped, which only a step of 1 could not have got beyond.
    if (step == 1 || step == -1 || span.asDims()) {
      const Dim distance = node.scope().dimsOf(step < 0 ? -span : span, kPositions).front();
      return max(ceilDiv(distance, step < 0 ? -Dim(step) : step), 0);
    }
  }
  // The standard names no precision, and ONNX Runtime divides in double. So a step of 0.01, which
  // as a float32 is a little less, needs 101 elements to get from 0 to 1.
  const auto wide = [](Value x) { return cast(x, DType::kF64); };
  const Value steps =
      isReal ? ceil((wide(limit) - wide(start)) / wide(delta))
             : (limit - start + delta - unary(Unary::kSign, delta)) / checkDivisor(delta);
  return node.scope().dimsOf(relu(cast(steps, DType::kI64)), {0, Symbol::kLargest}).front();
}

Value range(const Node& node) {
  const Value start = widened(node.scalarInput(0));
  const Value delta = widened(node.scalarInput(2));
  const Dim length = rangeLength(node, start, node.scalarInput(1), delta);
  return cast(iota(node.graph(), start.element(), {length}, 0) * delta + start,
              node.input(0).element());
}

// float8_e8m0 holds only powers of two. A carry out of the fraction's bits reaches the next one.
Value roundedToPowerOfTwo(const Node& node, Value x) {
  constexpr double kCarries[] = {0x007FFFFF, 0, 0x00400000};
  const double carry = kCarries[node.choice("round_mode", {"up", "down", "nearest"})];
  const Value rounded = bitcast((bitcast(x, DType::kU32) + carry) & 0xFF800000, DType::kF32);
  return where((abs(rounded) < std::numeric_limits<double>::infinity()) & equal(x, x), rounded, x);
}

Value castTo(const Node& node, DType element) {
  Value x = node.input(0);
  if (element == DType::kF8E8M0 && x.element() != element) {
    x = roundedToPowerOfTwo(node, cast(x, DType::kF32));
  }
  // The standard's cases give 0 for a float that does not fit 2 or 4 bits.
  if (isInteger(element) && bitsOf(element) < 8 && isFloat(x.element())) {
    x = cast(x, DType::kI32);
    x = where((x >= static_cast<double>(lowestOf(element))) &
                  (x <= static_cast<double>(highestOf(element))),
              x, 0);
  }
  return cast(x, element, node.flag("saturate", true));
}

Items identity(const Node& node) {
  if (node.inputCount() == 0) invalid("input 0 is missing");
  return {node.item(0)};
}

}  // namespace

Operators valueOperators() {
  return {
      {"BitCast", [](const Node& node) { return bitcast(node.input(0), node.element("to")); }},
      {"Cast", [](const Node& node) { return castTo(node, node.element("to")); }},
      {"CastLike", [](const Node& node) { return castTo(node, node.input(1).element()); }},
      {"Constant", constantOf},
      {"ConstantOfShape", constantOfShape},
      {"EyeLike", eyeLike},
      {"Identity", identity},
      {"Range", range},
  };
}

}  // namespace partita::onnx
