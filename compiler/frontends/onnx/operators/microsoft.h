// What the float operators of com.microsoft share with their quantized forms.
#pragma once

#include "compiler/frontends/onnx/node.h"

namespace partita::onnx {

// Refuses a node that sets any of these integer attributes, or gives any of these inputs.
void refuseOptions(const Node& node, const Names& attributes,
                   std::initializer_list<int> inputs = {});

// Attention, from its input's projection to queries, keys and values. The others may be null.
// `filled` is how much of `past` is in use, where that is a buffer which `present` shares.
Values attendProjected(const Node& node, Value projected, Value mask, Value past, Value bias,
                       const std::optional<Dim>& filled = {});

Values groupQueryAttention(const Node& node);

// EmbedLayerNormalization. `lookUp` reads the rows of the table in input 2, 3 or 4.
Values embedAndNormalize(const Node& node, const std::function<Value(int, Value)>& lookUp,
                         Value positions, Value gamma, Value beta);

}  // namespace partita::onnx
