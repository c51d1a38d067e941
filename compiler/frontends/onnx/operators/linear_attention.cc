// The layers of sequence models whose state has a fixed size: linear attention, and the causal
// convolution that comes before it.
#include <cmath>

#include "compiler/frontends/onnx/operators/convolution.h"
#include "compiler/frontends/onnx/operators/table.h"

namespace partita::onnx {
namespace {

Values causalConvWithState(const Node& node) {
  const Value x = node.input(0, 3), weights = node.input(1, 3);
  const Value bias = node.has(2) ? widened(node.input(2, 1)) : Value();
  const int64_t dilation = node.integer("dilation", 1);
  const bool isGated = node.choice("activation", {"none", "silu", "swish"}) != 0;
  const Ints sizes = requireStatic(node.graph(), weights.shape(), "the size of the weights");
  if (dilation < 1 || sizes[2] < 1) invalid("the dilation and the kernel must be at least 1");
  const Shape history{x.dim(0), x.dim(1), Dim(sizes[2] - 1) * dilation};
  const Value past = node.has(3) ? reshape(node.input(3, 3), history)
                                 : full(node.graph(), x.element(), history, 0);
  const Value all = concat({past, x}, 2);
  const Value present = sliceAxis(all, 2, x.dim(2), history[2]);
  if (x.type().count() == 0) return {x, present};
  Value y = conv(widened(channelsLast(all)), widened(kernelFirst(weights)),
                 {.dilations = {dilation}}, sizes[0]);
  if (bias) y = y + bias;
  return {channelsFirst(cast(isGated ? y * sigmoid(y) : y, x.element())), present};
}

// Input `index` in float32, as batch x time x heads x rows x depth.
Value byHeads(const Node& node, int index, const Dim& heads, const Dim& rows = 1) {
  const Value x = cast(node.input(index, 3), DType::kF32);
  return reshape(x, {x.dim(0), x.dim(1), heads, rows, floorDiv(x.dim(2), heads * rows)});
}

// Repeats each head of batch x heads x rows x depth until there are `heads`.
Value withHeads(Value x, const Dim& heads) {
  if (x.dim(1) == heads) return x;
  const Shape copies{x.dim(0), x.dim(1), floorDiv(heads, x.dim(1)), x.dim(2), x.dim(3)};
  return reshape(broadcast(unsqueeze(x, {2}), copies), {x.dim(0), heads, x.dim(2), x.dim(3)});
}

// Each state head is a matrix of key depth x value depth. The query heads that share one are the
// rows of a matmul with it.
Values linearAttention(const Node& node) {
  enum Rule : uint8_t { kGatedDelta, kGated, kDelta, kLinear };
  Graph& graph = node.graph();
  const int rule = node.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const int64_t queryHeads = node.integer("q_num_heads");
  const int64_t keyHeads = node.integer("kv_num_heads");
  const int64_t valueHeads = node.integer("v_num_heads", 0);
  if (keyHeads < 1 || queryHeads < 1 || queryHeads % keyHeads != 0 || valueHeads < 0 ||
      valueHeads % keyHeads != 0 || (valueHeads > 0 && queryHeads != keyHeads)) {
    invalid("{} query, {} key and {} value heads do not fit", queryHeads, keyHeads, valueHeads);
  }
  const Dim heads = valueHeads > 0 ? valueHeads : keyHeads;
  const Value q = byHeads(node, 0, keyHeads, queryHeads / keyHeads);
  const Value k = byHeads(node, 1, keyHeads);
  const Value v = byHeads(node, 2, heads);
  const Value decay = rule == kGated || rule == kGatedDelta ? byHeads(node, 4, heads) : Value();
  const Value beta = rule == kDelta || rule == kGatedDelta
                         ? byHeads(node, 5, node.input(5, 3).dim(2) == 1 ? 1 : heads)
                         : Value();
  double scale = node.real("scale", 0);
  if (scale == 0) scale = 1 / std::sqrt(requireStatic(graph, {q.dim(4)}, "the depth of a head")[0]);

  const Dim batch = q.dim(0), length = q.dim(1);
  const DType element = node.input(0).element();
  const DType stateElement = node.has(3) ? node.input(3).element() : element;
  const Shape shape{batch, heads, k.dim(4), v.dim(4)};
  const Value initial = node.has(3) ? reshape(cast(node.input(3, 4), DType::kF32), shape)
                                    : full(graph, DType::kF32, shape, 0);
  const Shape packed{batch, length, heads * q.dim(3) * v.dim(4)};
  if (length == 0) {
    return {full(graph, element, packed, 0), cast(initial, stateElement),
            full(graph, stateElement, {batch, 0, heads, shape[2], shape[3]}, 0)};
  }

  const auto step = [&](Value time, const Values& carried) {
    const auto now = [&](Value x) { return gather(x, time, 1); };
    const auto column = [](Value row) { return transpose(row, {0, 1, 3, 2}); };
    const Value key = withHeads(now(k), heads);
    Value state = decay ? carried[0] * exp(column(now(decay))) : carried[0];
    const Value update = beta ? now(beta) * (now(v) - matmul(key, state)) : now(v);
    state = state + column(key) * update;
    Iteration next{.carried = {state}, .stacked = {matmul(withHeads(now(q), heads), state)}};
    if (node.wants(2)) next.stacked.push_back(cast(state, stateElement));
    return next;
  };
  const Values results = loop(dimValue(graph, length), {}, {initial}, step);
  return {cast(reshape(moveAxis(results[1], 0, 1), packed) * scale, element),
          cast(results[0], stateElement), node.wants(2) ? moveAxis(results[2], 0, 1) : Value()};
}

}  // namespace

Operators linearAttentionOperators() {
  return {{"CausalConvWithState", causalConvWithState}, {"LinearAttention", linearAttention}};
}

}  // namespace partita::onnx
