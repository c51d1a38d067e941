// Activations named by an attribute, as recurrent and fused operators have them.
#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "compiler/ir/graph.h"

namespace partita::onnx {

using Activation = std::function<Value(Value)>;

// The name is in any letter case. An activation that has an alpha or a beta takes the first of that
// list and drops it; with none left, it has its operator's default. Selu's gamma counts as a beta.
Activation namedActivation(std::string_view name, std::span<const double>& alphas,
                           std::span<const double>& betas);

}  // namespace partita::onnx
