// Elementwise arithmetic, comparisons and logic.
#include "compiler/frontends/onnx/atan2.h"
#include "compiler/frontends/onnx/operators/table.h"

namespace partita::onnx {
namespace {

template <Unary kFunction>
Value unaryOf(const Node& node) {
  return unary(kFunction, node.input(0));
}

// Before opset 7 the second operand's axes start at `axis` instead of ending at the last.
Value secondOperand(const Node& node) {
  const Value b = node.input(1);
  if (node.opset() >= 7 || !node.flag("broadcast") || !node.has("axis")) return b;
  const int rank = node.input(0).rank();
  Shape shape = b.shape();
  shape.resize(std::max(b.rank(), rank - normalizeAxis(node.integer("axis"), rank)), 1);
  return reshape(b, shape);
}

template <Binary kFunction>
Value binaryOf(const Node& node) {
  return binary(kFunction, node.input(0), secondOperand(node));
}

Value divide(const Node& node) {
  return binary(Binary::kDiv, node.input(0), checkDivisor(secondOperand(node)));
}

template <Predicate kPredicate>
Value comparisonOf(const Node& node) {
  return compare(kPredicate, node.input(0), secondOperand(node));
}

template <Binary kFunction>
Value foldOf(const Node& node) {
  Value result = node.input(0);
  for (int i = 1; i < node.inputCount(); ++i) result = binary(kFunction, result, node.input(i));
  return result;
}

Value meanOf(const Node& node) {
  Value sum = widened(node.input(0));
  for (int i = 1; i < node.inputCount(); ++i) sum = sum + widened(node.input(i));
  return cast(sum / node.inputCount(), node.input(0).element());
}

Value pow(const Node& node) {
  const Value base = node.input(0);
  const Value exponent = secondOperand(node);
  if (isFloat(base.element()) || !isFloat(exponent.element())) {
    return power(base, cast(exponent, base.element()));
  }
  return cast(power(cast(base, DType::kF64), cast(exponent, DType::kF64)), base.element());
}

Value modulo(const Node& node) {
  const Value divisor = checkDivisor(node.input(1));
  const Value remainder = binary(Binary::kRem, node.input(0), divisor);
  if (node.flag("fmod") || isUnsignedInteger(divisor.element())) return remainder;
  const Value hasOtherSign = notEqual(remainder, 0) & notEqual(remainder < 0, divisor < 0);
  const Value floored = where(hasOtherSign, remainder + divisor, remainder);
  if (!isFloat(divisor.element())) return floored;
  // A zero has the divisor's sign too.
  return where(equal(floored, 0), abs(floored) * unary(Unary::kSign, divisor), floored);
}

Value bitShift(const Node& node) {
  const bool left = node.choice("direction", {"LEFT", "RIGHT"}) == 0;
  return binary(left ? Binary::kShiftLeft : Binary::kShiftRight, node.input(0), node.input(1));
}

Value erf(const Node& node) {
  const Value x = node.input(0);
  return cast(unary(Unary::kErf, isFloat(x.element()) ? x : cast(x, DType::kF32)), x.element());
}

Value whereOf(const Node& node) {
  const Value selected = select(node.input(0), node.input(1), node.input(2));
  const Value angle = recoveredAtan2(selected);
  return angle ? angle : selected;
}

Value isNaN(const Node& node) {
  const Value x = widened(node.input(0));
  return notEqual(x, x);
}

Value isInf(const Node& node) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Value x = widened(node.input(0));
  const auto detected = [&](std::string_view name) {
    return scalar(node.graph(), DType::kBool, node.flag(name, true));
  };
  return (equal(x, kInfinity) & detected("detect_positive")) |
         (equal(x, -kInfinity) & detected("detect_negative"));
}

}  // namespace

Operators arithmeticOperators() {
  return {
      {"Abs", unaryOf<Unary::kAbs>},
      {"Acos", unaryOf<Unary::kAcos>},
      {"Acosh", unaryOf<Unary::kAcosh>},
      {"Add", binaryOf<Binary::kAdd>},
      {"And", binaryOf<Binary::kAnd>},
      {"Asin", unaryOf<Unary::kAsin>},
      {"Asinh", unaryOf<Unary::kAsinh>},
      {"Atan", unaryOf<Unary::kAtan>},
      {"Atanh", unaryOf<Unary::kAtanh>},
      {"BitShift", bitShift},
      {"BitwiseAnd", binaryOf<Binary::kAnd>},
      {"BitwiseNot", unaryOf<Unary::kNot>},
      {"BitwiseOr", binaryOf<Binary::kOr>},
      {"BitwiseXor", binaryOf<Binary::kXor>},
      {"Ceil", unaryOf<Unary::kCeil>},
      {"Cos", unaryOf<Unary::kCos>},
      {"Cosh", unaryOf<Unary::kCosh>},
      {"Div", divide},
      {"Equal", comparisonOf<Predicate::kEqual>},
      {"Erf", erf},
      {"Exp", unaryOf<Unary::kExp>},
      {"Expm1", unaryOf<Unary::kExpm1>},
      {"Floor", unaryOf<Unary::kFloor>},
      {"Greater", comparisonOf<Predicate::kGreater>},
      {"GreaterOrEqual", comparisonOf<Predicate::kGreaterEqual>},
      {"IsInf", isInf},
      {"IsNaN", isNaN},
      {"Less", comparisonOf<Predicate::kLess>},
      {"LessOrEqual", comparisonOf<Predicate::kLessEqual>},
      {"Log", unaryOf<Unary::kLog>},
      {"Log1p", unaryOf<Unary::kLog1p>},
      {"Max", foldOf<Binary::kMax>},
      {"Mean", meanOf},
      {"Min", foldOf<Binary::kMin>},
      {"Mod", modulo},
      {"Mul", binaryOf<Binary::kMul>},
      {"Neg", unaryOf<Unary::kNeg>},
      {"Not", unaryOf<Unary::kNot>},
      {"Or", binaryOf<Binary::kOr>},
      {"Pow", pow},
      {"Reciprocal", [](const Node& node) { return 1 / node.input(0); }},
      {"Round", unaryOf<Unary::kRoundEven>},
      {"Sign", unaryOf<Unary::kSign>},
      {"Sin", unaryOf<Unary::kSin>},
      {"Sinh", unaryOf<Unary::kSinh>},
      {"Sqrt", unaryOf<Unary::kSqrt>},
      {"Sub", binaryOf<Binary::kSub>},
      {"Sum", foldOf<Binary::kAdd>},
      {"Tan", unaryOf<Unary::kTan>},
      {"Where", whereOf},
      {"Xor", binaryOf<Binary::kXor>},
  };
}

}  // namespace partita::onnx
