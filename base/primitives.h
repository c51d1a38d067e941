// The names of the primitives and of their functions, shared by the IR and by the serialized view
// that CpuRef reads. compiler/ir/builder.h says what each one means.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace partita {

// Each entry is X(enumerator, name). Artifacts store the numbers: append only.
// clang-format off
#define PARTITA_PRIMITIVES(X) \
  X(kConstant, "constant") X(kIota, "iota") X(kDims, "dims") X(kRunCount, "run_count") \
  X(kUnary, "unary") X(kBinary, "binary") X(kCompare, "compare") X(kSelect, "select") \
  X(kCast, "cast") X(kBitcast, "bitcast") X(kQuantize, "quantize") X(kDequantize, "dequantize") \
  X(kReshape, "reshape") X(kTranspose, "transpose") X(kBroadcast, "broadcast") \
  X(kSlice, "slice") X(kPad, "pad") X(kConcat, "concat") \
  X(kGather, "gather") X(kScatter, "scatter") X(kReduce, "reduce") X(kArgReduce, "arg_reduce") \
  X(kScan, "scan") X(kSort, "sort") X(kNonMaxSuppression, "non_max_suppression") \
  X(kMatmul, "matmul") X(kConv, "conv") X(kPool, "pool") X(kSoftmax, "softmax") X(kNorm, "norm") \
  X(kAttention, "attention") \
  X(kBindDim, "bind_dim") X(kGuard, "guard") X(kIf, "if") X(kLoop, "loop") X(kYield, "yield") \
  X(kCheck, "check")

#define PARTITA_UNARY_FUNCTIONS(X) \
  X(kNeg, "neg") X(kAbs, "abs") X(kSign, "sign") X(kNot, "not") \
  X(kFloor, "floor") X(kCeil, "ceil") X(kRoundEven, "round_even") X(kSqrt, "sqrt") \
  X(kExp, "exp") X(kExpm1, "expm1") X(kLog, "log") X(kLog1p, "log1p") \
  X(kTanh, "tanh") X(kSigmoid, "sigmoid") X(kErf, "erf") \
  X(kGelu, "gelu") X(kGeluTanh, "gelu_tanh") \
  X(kSin, "sin") X(kCos, "cos") X(kTan, "tan") X(kAsin, "asin") X(kAcos, "acos") X(kAtan, "atan") \
  X(kSinh, "sinh") X(kCosh, "cosh") X(kAsinh, "asinh") X(kAcosh, "acosh") X(kAtanh, "atanh")

#define PARTITA_BINARY_FUNCTIONS(X) \
  X(kAdd, "add") X(kSub, "sub") X(kMul, "mul") X(kDiv, "div") X(kRem, "rem") X(kPow, "pow") \
  X(kMin, "min") X(kMax, "max") X(kAnd, "and") X(kOr, "or") X(kXor, "xor") \
  X(kShiftLeft, "shift_left") X(kShiftRight, "shift_right") X(kAtan2, "atan2")

#define PARTITA_PREDICATES(X) \
  X(kEqual, "eq") X(kNotEqual, "ne") X(kLess, "lt") X(kLessEqual, "le") \
  X(kGreater, "gt") X(kGreaterEqual, "ge")

#define PARTITA_COMBINERS(X) \
  X(kSum, "sum") X(kProduct, "product") X(kMin, "min") X(kMax, "max") X(kReplace, "replace")

#define PARTITA_PAD_MODES(X) \
  X(kConstant, "constant") X(kEdge, "edge") X(kReflect, "reflect") X(kSymmetric, "symmetric") \
  X(kWrap, "wrap")

#define PARTITA_ROUNDINGS(X) X(kHalfEven, "half_even") X(kHalfAway, "half_away")
// clang-format on

template <class Enum>
std::optional<Enum> enumNamed(std::string_view name);

#define PARTITA_ENUMERATOR(enumerator, name) enumerator,
#define PARTITA_DECLARE_ENUM(Enum, LIST)                                  \
  enum class Enum : uint8_t { LIST(PARTITA_ENUMERATOR) };                 \
  std::string_view nameOf(Enum value);                                    \
  inline std::string_view format_as(Enum value) { return nameOf(value); } \
  template <>                                                             \
  std::optional<Enum> enumNamed(std::string_view name);

PARTITA_DECLARE_ENUM(Primitive, PARTITA_PRIMITIVES)
PARTITA_DECLARE_ENUM(Unary, PARTITA_UNARY_FUNCTIONS)
PARTITA_DECLARE_ENUM(Binary, PARTITA_BINARY_FUNCTIONS)
PARTITA_DECLARE_ENUM(Predicate, PARTITA_PREDICATES)
PARTITA_DECLARE_ENUM(Combiner, PARTITA_COMBINERS)
PARTITA_DECLARE_ENUM(PadMode, PARTITA_PAD_MODES)
PARTITA_DECLARE_ENUM(Rounding, PARTITA_ROUNDINGS)

// Made from nothing, so each backend makes its own and none is ever transferred.
inline bool isGenerated(Primitive p) { return p <= Primitive::kDims; }
inline bool isElementwise(Primitive p) {
  return (p >= Primitive::kUnary && p <= Primitive::kDequantize) || p == Primitive::kCheck;
}
inline bool isMovement(Primitive p) { return p >= Primitive::kReshape && p <= Primitive::kConcat; }
// Carried out by the runtime itself, never by a backend.
inline bool isStructural(Primitive p) {
  return p == Primitive::kRunCount || (p >= Primitive::kBindDim && p <= Primitive::kYield);
}

}  // namespace partita
