// FULLY_CONNECTED's quant_spec. LiteRT has one: 2-bit weights whose steps lie halfway between the
// integers, and activations that each run rounds to 4 bits.
#pragma once

#include "compiler/frontends/tflite/node.h"

namespace partita::tflite {

struct QuantSpec {
  // How many steps past the highest one a block's largest magnitude may lie, and be clamped.
  float activationDilation;
};

// Nothing if the field is not set. Throws for any other spec.
std::optional<QuantSpec> quantSpecOf(const schema::FullyConnectedOptions& options);
// The real value of the node's second input.
Value centredWeights(const Node& node);
// Each block of 32 along the last axis has its own step, a power of two.
Value roundedToFourBits(Value x, const QuantSpec& spec);

}  // namespace partita::tflite
