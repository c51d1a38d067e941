// The attention primitive in full. builder.h has its plain form, softmax(scale * q k^T + bias) v.
#pragma once

#include <optional>

#include "base/attention.h"
#include "compiler/ir/builder.h"

namespace partita {

// For query i and key j, in this order:
//
//   score = scale * q[i] . k[j]
//   score = cap * tanh(score / cap)       with a cap
//   score = mask[i, j] ? score : fill     with a mask and a fill
//   score = score + bias[i, j]
//   result[i] = sum of softmax(score)[j] * v[j], over the keys that are not hidden
//
// A key is hidden where a mask with no fill is false, where j >= lengths, and outside the window
// from offsets + i - before to offsets + i + after. Nothing of a hidden key reaches the result, be
// it a NaN: not the key, its value or its bias. Backends build no mask for lengths and windows, and
// skip the blocks that those hide.
//
// In the IR the operands that are present follow q, k and v in the order below, all of one rank.
// The attributes {mask, offsets, lengths, sinks} give those operands' positions, and the bias is
// operand 3 if none of them names it. {cap, fill, before, after, zeroes} are left out where unset.
struct AttentionForm : AttentionOptions {
  // ... x S x T, where any dimension may be 1. The mask is bool.
  Value bias, mask;
  // int64, ... x 1 x 1: the position of the first query, by default 0, and how many keys are valid.
  Value offsets, lengths;
  // ... x 1 x 1: one more score in each softmax, whose value is zero.
  Value sinks;

  bool hasKeyRanges() const { return before || after || lengths; }
  bool hidesKeys() const { return hasKeyRanges() || (mask && !fill); }
};

Value attention(Value q, Value k, Value v, AttentionForm form);
AttentionForm attentionFormOf(Op op);

// The definition spelled out in other primitives, each ... x S x T. `products` is q k^T.
Value cappedScores(Value products, const AttentionForm& form);
// Bool, to be broadcast; null if no key is hidden.
Value visibleKeys(Value products, const AttentionForm& form);
// With -inf for a hidden key.
Value maskedScores(Value products, const AttentionForm& form);
Value attentionWeights(Value products, const AttentionForm& form);

}  // namespace partita
