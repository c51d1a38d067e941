// The reference kernel of attention, which compiler/ir/attention.h defines.
#pragma once

#include "backends/cpu_ref/kernels/tensor.h"
#include "base/attention.h"

namespace partita::cpu_ref {

// Any tensor may be null.
struct AttentionForm : AttentionOptions {
  const Tensor* bias = nullptr;
  const Tensor* mask = nullptr;
  const Tensor* offsets = nullptr;
  const Tensor* lengths = nullptr;
  const Tensor* sinks = nullptr;
};

void attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionForm& form,
               const Tensor& out);

}  // namespace partita::cpu_ref
