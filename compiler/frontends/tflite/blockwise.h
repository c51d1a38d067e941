// Weights with a scale and a zero point for each block of their elements.
#pragma once

#include "compiler/frontends/tflite/model_file.h"
#include "compiler/ir/builder.h"

namespace partita::tflite {

// Whether the blocks of `tensor` name a tensor of zero points.
bool hasZeroPoints(const ModelFile& file, int subgraph, const schema::Tensor& tensor);

// `zeroPoints` may be null.
Value dequantizedBlocks(Value stored, Value scales, Value zeroPoints,
                        const schema::BlockwiseQuantization& blocks);

// scales * (stored - zeroPoints), for constant zero points of any type, fractions included.
Value dequantizedAround(Value stored, Value scales, Value zeroPoints);

}  // namespace partita::tflite
