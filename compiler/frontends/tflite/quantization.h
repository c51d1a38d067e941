// TFLite's quantization as quantize and dequantize. Backends run a conv or matmul in integers when
// it reads a dequantize directly, so weights are rearranged underneath theirs.
#pragma once

#include "compiler/frontends/tflite/model_file.h"
#include "compiler/ir/builder.h"

namespace partita::tflite {

// real = scale * (stored - zeroPoint)
struct Quantization {
  std::vector<double> scales;  // one, or one per position along `axis`; none if not quantized
  Ints zeroPoints;             // as many
  int axis = 0;

  explicit operator bool() const { return !scales.empty(); }
  bool operator==(const Quantization&) const = default;
};

// As the file states it, also for the 32-bit and 64-bit integers that biases use.
Quantization statedQuantization(const schema::Tensor& tensor);
// Wider integers are numbers in their own right, even where a converter gave them a scale.
Quantization quantizationOf(const schema::Tensor& tensor);
// Null unless the tensor has a scale for each block of its elements.
const schema::BlockwiseQuantization* blocksOf(const schema::Tensor& tensor);

Value dequantized(Value stored, const Quantization& quantization);
Value quantized(Value real, DType element, const Quantization& quantization,
                Rounding rounding = Rounding::kHalfEven);
// What the tensor holds for `value`, which is either real or already stored.
Value storedAs(const schema::Tensor& tensor, Value value);

// Each is the plain movement if its operands are not dequantized.
Value transposeWeights(Value x, const Ints& permutation);
Value gatherRows(Value table, Value indices);
// Joins matrices side by side.
Value concatColumns(const Values& matrices);

}  // namespace partita::tflite
