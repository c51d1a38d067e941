#include "compiler/frontends/tflite/quantization.h"

#include <algorithm>
#include <cmath>

#include "compiler/frontends/model_inputs.h"
#include "compiler/ir/operand_checks.h"

namespace partita::tflite {
namespace {

struct Parameters {
  Value scale, zeroPoint;
};

Parameters parametersFor(Value x, DType element, const Quantization& quantization) {
  Ints shape(x.rank(), 1);
  const int64_t count = std::ssize(quantization.scales);
  if (count > 1) {
    const int axis = normalizeAxis(quantization.axis, x.rank());
    if (x.dim(axis) != count) {
      malformed("there are {} scales for axis {} of {}", count, axis, partita::describe(x.shape()));
    }
    shape[axis] = count;
  }
  Graph& graph = x.graph();
  const Value scale = constant(graph, Constant::fromReals(DType::kF32, shape, quantization.scales));
  std::span<const int64_t> zeroPoints = quantization.zeroPoints;
  if (std::ranges::count(zeroPoints, zeroPoints[0]) == count) {
    zeroPoints = zeroPoints.first(1);
    std::ranges::fill(shape, 1);
  }
  return {scale, constant(graph, Constant::fromIntegers(element, shape, zeroPoints))};
}

template <class Move>
Value underDequantize(Op op, const Move& move) {
  const Value stored = move(op.operand(0));
  const Value scale = move(op.operand(1));
  return dequantize(stored, scale, move(op.operand(2)));
}

// The dequantize of a matrix that dequantizedBlocks made, or null.
Op blockwiseProducer(Value x) {
  const Op merge = x.producedBy(Primitive::kReshape);
  if (!merge || x.rank() != 2) return {};
  const Value blocks = merge.operand(0);
  if (blocks.rank() != 3 || blocks.dim(0) != x.dim(0)) return {};
  return blocks.producedBy(Primitive::kDequantize);
}

}  // namespace

Quantization statedQuantization(const schema::Tensor& tensor) {
  const schema::Quantization* stated = tensor.quantization();
  const std::optional<DType> element = dtypeOf(tensor.element());
  if (stated == nullptr || !element || !isInteger(*element) || blocksOf(tensor)) return {};
  const std::string_view name = flatbuffers::GetStringView(tensor.name());
  if (stated->details_type() != schema::QuantizationDetails::NONE) {
    const char* kind = schema::EnumNameQuantizationDetails(stated->details_type());
    fail(ErrorCode::kUnsupported, "tensor '{}' has {}, not scales per tensor, channel or block",
         name, *kind != 0 ? kind : "a newer kind of quantization");
  }
  const auto& scales = listOf(stated->scales());
  if (scales.empty() || (scales.size() == 1 && scales[0] == 0)) return {};
  Quantization result{{scales.begin(), scales.end()}, intsOf(stated->zero_points())};
  if (result.zeroPoints.size() <= 1) {
    result.zeroPoints.assign(scales.size(), result.zeroPoints.empty() ? 0 : +result.zeroPoints[0]);
  }
  if (result.zeroPoints.size() != scales.size()) {
    malformed("tensor '{}' has {} scales but {} zero points", name, scales.size(),
              result.zeroPoints.size());
  }
  for (const float scale : scales) {
    if (!std::isfinite(scale) || scale < 0) malformed("tensor '{}' has the scale {}", name, scale);
  }
  for (const int64_t zeroPoint : result.zeroPoints) {
    if (zeroPoint < lowestOf(*element) || std::cmp_greater(zeroPoint, highestOf(*element))) {
      malformed("tensor '{}' has the zero point {}, which is not {}", name, zeroPoint, *element);
    }
  }
  // Old converters gave a bias the axis of its filter.
  if (scales.size() > 1 && listOf(tensor.shape()).size() > 1) result.axis = stated->axis();
  return result;
}

Quantization quantizationOf(const schema::Tensor& tensor) {
  const std::optional<DType> element = dtypeOf(tensor.element());
  return element && bitsOf(*element) <= 16 ? statedQuantization(tensor) : Quantization();
}

const schema::BlockwiseQuantization* blocksOf(const schema::Tensor& tensor) {
  const schema::Quantization* stated = tensor.quantization();
  return stated != nullptr ? stated->details_as_BlockwiseQuantization() : nullptr;
}

Value dequantized(Value stored, const Quantization& quantization) {
  if (!quantization) return stored;
  const auto [scale, zeroPoint] = parametersFor(stored, stored.element(), quantization);
  return dequantize(stored, scale, zeroPoint);
}

Value quantized(Value real, DType element, const Quantization& quantization, Rounding rounding) {
  const auto [scale, zeroPoint] = parametersFor(real, element, quantization);
  return quantize(real, scale, zeroPoint, rounding);
}

Value storedAs(const schema::Tensor& tensor, Value value) {
  const DType element = elementOf(tensor);
  if (value.element() == element) return value;
  const Quantization quantization = statedQuantization(tensor);
  if (!quantization || !isFloat(value.element())) {
    malformed("tensor '{}' is declared as {}, but gets {}",
              flatbuffers::GetStringView(tensor.name()), element, value.element());
  }
  return quantized(value, element, quantization);
}

Value transposeWeights(Value x, const Ints& permutation) {
  if (const Op op = x.producedBy(Primitive::kDequantize)) {
    return underDequantize(op, [&](Value part) { return transpose(part, permutation); });
  }
  if (const Op op = blockwiseProducer(x); op && permutation == Ints{1, 0}) {
    const Value blocks = underDequantize(op, [](Value part) { return transpose(part, {1, 2, 0}); });
    return reshape(blocks, {x.dim(1), x.dim(0)});
  }
  return transpose(x, permutation);
}

Value gatherRows(Value table, Value indices) {
  Op op = table.producedBy(Primitive::kDequantize);
  if (!op) op = blockwiseProducer(table);
  if (!op || table.dim(0) == 1) return gather(table, indices, 0);
  const Value rows = underDequantize(op, [&](Value part) {
    return part.dim(0) == 1 ? squeeze(part, {0}) : gather(part, indices, 0);
  });
  Shape shape = indices.shape();
  shape.insert(shape.end(), table.shape().begin() + 1, table.shape().end());
  return reshape(rows, shape);
}

Value concatColumns(const Values& matrices) {
  Values stored, scales, zeroPoints;
  for (const Value matrix : matrices) {
    const Op op = matrix.producedBy(Primitive::kDequantize);
    if (!op || matrix.rank() != 2 || op.operand(1).dim(0) != 1) return concat(matrices, -1);
    stored.push_back(op.operand(0));
    scales.push_back(broadcast(op.operand(1), {1, matrix.dim(1)}));
    zeroPoints.push_back(broadcast(op.operand(2), {1, matrix.dim(1)}));
  }
  const auto joined = [](const Values& parts) {
    return constant(parts[0].graph(), requireConstant(concat(parts, 1), "the weights' scales"));
  };
  const Value scale = joined(scales);
  const Value zeroPoint = joined(zeroPoints);
  return dequantize(concat(stored, 1), scale, zeroPoint);
}

}  // namespace partita::tflite
