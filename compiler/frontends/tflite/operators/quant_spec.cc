#include "compiler/frontends/tflite/operators/quant_spec.h"

#include <cmath>
#include <limits>

#include "compiler/frontends/tflite/blockwise.h"
#include "compiler/frontends/tflite/named_options.h"

namespace partita::tflite {
namespace {

constexpr std::string_view kKnownSpec = "cint2_fp32_int4_e8m0_drq";
constexpr int64_t kActivationBlock = 32;
constexpr double kLowestStep = -8, kHighestStep = 7;

// By the bits of a float32, since a logarithm may round across a whole number.
Value powerOfTwoAtLeast(Value x) {
  constexpr double kFractionBits = 0x007fffff, kExponentBits = 0x7f800000;
  const Value bits = bitcast(maximum(x, std::numeric_limits<float>::min()), DType::kU32);
  return bitcast((bits + kFractionBits) & kExponentBits, DType::kF32);
}

}  // namespace

std::optional<QuantSpec> quantSpecOf(const schema::FullyConnectedOptions& options) {
  const auto& bytes = listOf(options.quant_spec());
  if (bytes.empty()) return std::nullopt;
  NamedOptions fields(std::as_bytes(std::span(bytes.data(), bytes.size())), "quant_spec");
  const std::string name = fields.text("spec");
  if (name != kKnownSpec) {
    fail(ErrorCode::kUnsupported, "Partita does not support the quant_spec {:?}", name);
  }
  const float dilation = fields.real("act_dilation");
  if (!std::isfinite(dilation) || dilation < 0) {
    malformed("the act_dilation of its quant_spec cannot be {}", dilation);
  }
  fields.refuseUnread();
  return QuantSpec{dilation};
}

Value centredWeights(const Node& node) {
  const Value stored = node.stored(1);
  const Quantization quantization = quantizationOf(node.input(1));
  const int64_t count = std::ssize(quantization.scales);
  if (stored.element() != DType::kI2 || stored.rank() != 2 || stored.dim(0) != count ||
      quantization.axis != 0 || std::ranges::count(quantization.zeroPoints, 0) != count) {
    malformed(
        "its quant_spec needs a matrix of int2 with a scale for each row, and no zero points");
  }
  const Constant scales = Constant::fromReals(DType::kF32, {count, 1}, quantization.scales);
  return dequantizedAround(stored, constant(node.graph(), scales),
                           scalar(node.graph(), DType::kF32, -0.5));
}

Value roundedToFourBits(Value x, const QuantSpec& spec) {
  if (x.element() != DType::kF32 || x.rank() == 0 || mod(x.dim(-1), kActivationBlock) != 0) {
    malformed("its quant_spec needs float32 rows in whole blocks of {}, but gets {}",
              kActivationBlock, x.type().str());
  }
  Shape shape = x.shape();
  shape.back() = floorDiv(shape.back(), kActivationBlock);
  shape.push_back(kActivationBlock);
  const Value blocks = reshape(x, shape);
  const Value largest = reduce(Combiner::kMax, abs(blocks), {-1});
  const Value step = powerOfTwoAtLeast(largest / (kHighestStep + spec.activationDilation));
  const Value steps = clamp(unary(Unary::kRoundEven, blocks / step), kLowestStep, kHighestStep);
  return reshape(steps * step, x.shape());
}

}  // namespace partita::tflite
