// Attention, MultiHeadAttention and RotaryEmbedding of com.microsoft.
#include <limits>

#include "compiler/frontends/onnx/operators/attention.h"
#include "compiler/frontends/onnx/operators/microsoft.h"
#include "compiler/frontends/onnx/operators/table.h"

namespace partita::onnx {
namespace {

// ONNX Runtime adds this to the scores of masked keys, by default. It, or less, means "hidden".
constexpr double kDefaultFilter = -10000;

Dim distance(const Dim& a, const Dim& b) { return max(a - b, b - a); }

// int64 batch x 1 x 1 x 1, from that place of a mask of one axis.
Value limitsAt(const AttentionOperands& operands, Value mask, const Dim& first) {
  const Dim keys = operands.k.dim(2);
  const Value limits = cast(sliceAxis(mask, 0, first, operands.q.dim(0)), DType::kI64);
  return unsqueeze(check(limits, 0, keys, "the mask's limit {} is outside {} keys", keys),
                   {1, 2, 3});
}

// A mask of one axis starts with each sequence's end. After those come the starts, or offsets for
// kernels that pack the sequences, or nothing.
Value keysWithinLimits(const AttentionOperands& operands, Value mask) {
  Graph& graph = mask.graph();
  const Dim batch = operands.q.dim(0);
  const Dim size = mask.dim(0);
  guard(graph,
        -min(min(distance(size, batch), distance(size, 2 * batch)), distance(size, 3 * batch + 2)),
        "a mask of {} numbers does not go with a batch of {}", {size, batch});
  const Value keys = operands.keyPositions();
  const Value isBeforeEnd = keys < limitsAt(operands, mask, 0);
  if (size == batch || size == 3 * batch + 2) return isBeforeEnd;
  // Without starts this reads the ends again.
  const Dim hasStarts = max(1 - distance(size, 2 * batch), 0);
  const Value starts = limitsAt(operands, mask, hasStarts * batch) * dimValue(graph, hasStarts);
  return isBeforeEnd & (keys >= starts);
}

// Bool, batch x 1 x queries x keys or broadcast to it.
Value unmaskedKeys(const AttentionOperands& operands, Value mask, const Dim& past) {
  const Dim keys = operands.k.dim(2);
  if (mask.rank() == 1) return keysWithinLimits(operands, mask);
  if (mask.rank() == 4) {
    // Megatron's mask is made once, for the longest sequence.
    const Dim queries = operands.q.dim(2);
    guard(mask.graph(), min(mask.dim(2) - past - queries, mask.dim(3) - keys),
          "the mask covers {} x {} tokens, but there are {}", {mask.dim(2), mask.dim(3), keys});
    return sliceAxis(sliceAxis(mask, 2, past, queries), 3, 0, keys) > 0;
  }
  if (mask.rank() != 2 && mask.rank() != 3)
    invalid("a mask cannot have the shape {}", describe(mask.shape()));
  requireColumns(mask, keys, "the mask");
  return unsqueeze(mask > 0, mask.rank() == 2 ? Ints{1, 2} : Ints{1});
}

// Applies `unidirectional`, and returns the last key that each query may see.
Value hideLaterKeys(const Node& node, AttentionOperands& operands, const Dim& past) {
  Graph& graph = node.graph();
  const Dim queries = operands.q.dim(2);
  const Value lastKey = dimValue(graph, operands.k.dim(2) - 1);
  if (!node.flag("unidirectional") || queries == 1) return lastKey;
  const Value own = minimum(operands.queryPositions() + dimValue(graph, past), lastKey);
  if (provablyLessEqual(operands.k.dim(2), past + queries)) {
    operands.form.offsets = dimValue(graph, past);
    operands.form.after = 0;
    return own;
  }
  // With more new keys than queries, ONNX Runtime lets the last query see them all.
  const Value last = where(operands.queryPositions() < dimValue(graph, queries - 1), own, lastKey);
  operands.keepOnly(operands.keyPositions() <= last);
  return last;
}

// Masked keys are hidden. But ONNX Runtime adds its filter, so that a query whose keys are all
// masked sees them all; such queries get the same here.
void hideMaskedKeys(AttentionOperands& operands, Value isUnmasked, Value lastKey, double filter) {
  Graph& graph = isUnmasked.graph();
  const Value zero = scalar(graph, operands.q.element(), 0);
  if (filter > kDefaultFilter) return operands.add(where(isUnmasked, zero, filter));
  const Value positions =
      where(isUnmasked, operands.keyPositions(), dimValue(graph, operands.k.dim(2)));
  const Value seesAny = reduce(Combiner::kMin, positions, {-1}) <= lastKey;
  operands.keepOnly(isUnmasked | ~seesAny);
  operands.add(where(seesAny, zero, filter));
}

// The result, and if `showsScores` what goes into the softmax, with ONNX Runtime's finite masks.
Values attendMasked(const Node& node, AttentionOperands operands, Value mask, const Dim& past,
                    bool showsScores = false) {
  operands.takeScale(node);
  if (operands.form.bias) requireColumns(operands.form.bias, operands.k.dim(2), "the bias");
  const Value lastKey = hideLaterKeys(node, operands, past);
  const double filter = node.real("mask_filter_value", kDefaultFilter);
  const Value isUnmasked = mask ? unmaskedKeys(operands, mask, past) : Value();
  Value scores;
  if (showsScores) {
    scores = maskedScores(operands.products(), operands.form);
    if (mask) scores = where(isUnmasked, scores, scores + filter);
    scores = maximum(scores, std::numeric_limits<float>::lowest());
  }
  if (mask) hideMaskedKeys(operands, isUnmasked, lastKey, filter);
  return {mergeHeads(operands.attend()), scores};
}

// Keys or values after the earlier ones, along axis 2.
struct Extended {
  Value used;
  // With the rest of a buffer that past and present share.
  Value present;
};

// `filled` is given where the cache is such a buffer.
Extended extended(Value cache, Value fresh, const std::optional<Dim>& filled) {
  if (!filled) {
    const Value all = concat({cache, fresh}, 2);
    return {all, all};
  }
  const Dim total = *filled + fresh.dim(2);
  const Dim rest = cache.dim(2) - total;
  guard(cache.graph(), rest, "{} tokens do not fit a cache of {}", {total, cache.dim(2)});
  const Value present =
      reshape(concat({sliceAxis(cache, 2, 0, *filled), fresh, sliceAxis(cache, 2, total, rest)}, 2),
              cache.shape());
  return {sliceAxis(present, 2, 0, total), present};
}

Values selfAttention(const Node& node) {
  const Value products = matmul(node.input(0, 3), node.input(1, 2));
  const bool sharesBuffer = node.flag("past_present_share_buffer") && node.has(4);
  return attendProjected(node, node.has(2) ? products + node.input(2) : products,
                         node.optionalInput(3), node.optionalInput(4), node.optionalInput(5),
                         sharesBuffer ? std::optional(node.dim(6)) : std::nullopt);
}

// Queries, keys and values as given: apart, or packed along the axis before the last.
Values unpackedInputs(const Node& node) {
  const auto part = [](Value packed, int64_t index) {
    return reshape(sliceAxis(packed, 3, index, 1),
                   {packed.dim(0), packed.dim(1), packed.dim(2) * packed.dim(4)});
  };
  const Value q = node.input(0);
  if (q.rank() == 5) return {part(q, 0), part(q, 1), part(q, 2)};
  const Value k = node.input(1);
  return k.rank() == 5 ? Values{q, part(k, 0), part(k, 1)} : Values{q, k, node.input(2)};
}

Values multiHeadAttention(const Node& node) {
  refuseOptions(node, {}, {9});
  Values parts = unpackedInputs(node);
  Dim start = 0;
  for (Value& part : parts) {
    // Keys and values that are already split have had their bias.
    if (part.rank() == 4) continue;
    if (node.has(3)) {
      const Value bias = node.input(3, 1);
      guard(node.graph(), bias.dim(0) - start - part.dim(-1), "a bias of {} numbers is too short",
            {bias.dim(0)});
      part = part + sliceAxis(bias, 0, start, part.dim(-1));
    }
    start = start + part.dim(-1);
    part = splitHeads(part, node.integer("num_heads"));
  }
  const std::optional<Dim> filled = node.has(8) ? std::optional(node.dim(8)) : std::nullopt;
  const auto cached = [&](int index, Value fresh) {
    return node.has(index) ? extended(node.input(index, 4), fresh, filled) : Extended{fresh, fresh};
  };
  const Extended k = cached(6, parts[1]);
  const Extended v = cached(7, parts[2]);
  const Values results =
      attendMasked(node, {parts[0], k.used, v.used, {{}, node.optionalInput(5)}},
                   node.optionalInput(4), k.used.dim(2) - parts[1].dim(2), node.wants(3));
  return {results[0], k.present, v.present, results[1]};
}

Value rotaryEmbedding(const Node& node) {
  Graph& graph = node.graph();
  const int64_t rotated = node.integer("rotary_embedding_dim", 0);
  const Dim pairs = rotated > 0 ? Dim(rotated / 2) : node.input(2, 2).dim(1);
  Value x = node.input(0);
  const bool isPacked = x.rank() == 3;
  if (isPacked) {
    const Dim heads = node.integer("num_heads", 0) > 0
                          ? Dim(node.integer("num_heads"))
                          : floorDiv(x.dim(2), max(2 * node.input(2, 2).dim(1), 1));
    x = splitHeads(x, requireStatic(graph, {heads}, "the number of heads")[0]);
  }
  // One position is that of the first token.
  Value positions = cast(node.input(1), DType::kI64);
  if (positions.rank() < 2) {
    positions = reshape(positions, {}) + iota(graph, DType::kI64, {1, x.dim(2)}, 1);
  }
  guard(graph, -distance(positions.dim(1), x.dim(2)), "there are {} positions for {} tokens",
        {positions.dim(1), x.dim(2)});
  // ONNX Runtime takes a wider table as rows of `pairs` angles that follow each other in memory.
  const auto angles = [&](int index) {
    const Value table = node.input(index, 2);
    guard(graph, table.dim(1) - pairs, "cannot rotate {} pairs by a table of {} angles",
          {pairs, table.dim(1)});
    const Value used =
        sliceAxis(reshape(table, {table.type().count()}), 0, 0, table.dim(0) * pairs);
    return unsqueeze(anglesAt(reshape(used, {table.dim(0), pairs}), positions), {1});
  };
  const Value cos = angles(2);
  const Value y = rotate(x, cos, angles(3), node.flag("interleaved"));
  return isPacked ? mergeHeads(y) : y;
}

}  // namespace

Values attendProjected(const Node& node, Value projected, Value mask, Value past, Value bias,
                       const std::optional<Dim>& filled) {
  refuseOptions(node, {"do_rotary"});
  if (node.flag("past_present_share_buffer") && past && !filled)
    unsupported("a shared buffer needs the past's length as an input");
  const Ints given = node.integers("qkv_hidden_sizes");
  if (!given.empty() && given.size() != 3) invalid("'qkv_hidden_sizes' must have three numbers");
  const Shape widths =
      given.empty() ? Shape(3, floorDiv(projected.dim(2), 3)) : Shape(given.begin(), given.end());
  const Dim width = widths[0] + widths[1] + widths[2];
  guard(node.graph(),
        min(min(min(widths[0], widths[1]), widths[2]), -distance(width, projected.dim(2))),
        "queries, keys and values take {} columns, but the weights have {}",
        {width, projected.dim(2)});
  Values parts;
  Dim start = 0;
  for (const Dim& own : widths) {
    parts.push_back(splitHeads(sliceAxis(projected, 2, std::exchange(start, start + own), own),
                               node.integer("num_heads")));
  }
  const auto cached = [&](int64_t index, Value fresh) {
    return past ? extended(squeeze(sliceAxis(past, 0, index, 1), {0}), fresh, filled)
                : Extended{fresh, fresh};
  };
  const Extended k = cached(0, parts[1]);
  const Extended v = cached(1, parts[2]);
  const Value y = attendMasked(node, {parts[0], k.used, v.used, {{}, bias}}, mask,
                               k.used.dim(2) - parts[1].dim(2))[0];
  if (!node.wants(1)) return {y};
  return {y, concat({unsqueeze(k.present, {0}), unsqueeze(v.present, {0})}, 0)};
}

Operators microsoftAttentionOperators() {
  return {
      {"Attention", selfAttention},
      {"GroupQueryAttention", groupQueryAttention},
      {"MultiHeadAttention", multiHeadAttention},
      {"RotaryEmbedding", rotaryEmbedding},
  };
}

}  // namespace partita::onnx
