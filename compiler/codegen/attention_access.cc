#include "compiler/codegen/attention_access.h"

#include <cmath>

#include "compiler/codegen/element_types.h"
#include "compiler/codegen/transcendental.h"

namespace partita {

AttentionAccess::AttentionAccess(GroupAccess& access, Position head)
    : access_(access),
      builder_(access.builder()),
      form_(attentionFormOf(access.group().root)),
      element_(computeType(access.group().root.result().element())),
      keys_(access.group().root.operand(1).dim(-2)),
      head_(std::move(head)) {}

Expr AttentionAccess::read(Value operand, const Dim& row, const Dim& column) const {
  const Position at = broadcastFrom(joined(head_, {row, column}), operand.shape());
  return splat(access_.read(operand, at), lanesOf(column));
}

AttentionAccess::KeyRange AttentionAccess::rangeOf(const Dim& query) const {
  if (!form_.hasKeyRanges()) return {0, keys_};
  const auto wide = [&](const Dim& index) { return convert(builder_.index(index), DType::kI64); };
  const auto bound = [&](Expr position) {
    return builder_.bind(position, {0, keys_.bounds().max});
  };
  Expr end = wide(keys_);
  if (form_.lengths) end = clamped(read(form_.lengths, 0, 0), 0, end);
  const Expr own = form_.offsets ? wide(query) + read(form_.offsets, 0, 0) : wide(query);
  if (form_.after) end = clamped(own + builder_.integer(DType::kI64, *form_.after + 1), 0, end);
  if (!form_.before) return {0, bound(end)};
  return {bound(clamped(own - builder_.integer(DType::kI64, *form_.before), 0, end)), bound(end)};
}

Expr AttentionAccess::isUnmasked(const Dim& query, const Dim& key) const {
  return form_.mask && !form_.fill ? read(form_.mask, query, key)
                                   : builder_.integer(DType::kBool, 1);
}

Expr AttentionAccess::score(const Dim& query, const Dim& key, Expr product) const {
  const Expr unscaled =
      form_.cap ? transcendental(Unary::kTanh, product * (form_.scale / *form_.cap)) : product;
  const double factor = form_.cap.value_or(form_.scale);
  const Expr bias = form_.bias ? read(form_.bias, query, key) : Expr();
  const Expr kept = bias ? multiplyAdd(unscaled, factor, bias) : unscaled * factor;
  if (!form_.mask) return kept;
  const Expr fill = builder_.number(element_, form_.fill.value_or(-HUGE_VAL));
  return select(read(form_.mask, query, key), kept, bias && form_.fill ? fill + bias : fill);
}

Expr AttentionAccess::firstMaximum() const {
  return form_.sinks ? read(form_.sinks, 0, 0) : builder_.number(element_, -HUGE_VAL);
}

Expr AttentionAccess::firstTotal() const {
  if (!form_.sinks) return builder_.number(element_, 0);
  const Expr sink = firstMaximum();
  return transcendental(Unary::kExp, sink - softmaxShift(sink));
}

Expr AttentionAccess::normalized(Expr sums, Expr total) const {
  if (form_.zeroes == ZeroedRows::kNone)
    return sums * select(builder_.isBelow(0, keys_), 1 / total, 0);
  const Expr isZero = form_.zeroes == ZeroedRows::kBlind ? isEqual(total, 0) : ~(total > 0);
  return select(isZero, 0, sums * (1 / total));
}

Expr softmaxShift(Expr maximum) { return select(isEqual(maximum, -HUGE_VAL), 0, maximum); }

}  // namespace partita
