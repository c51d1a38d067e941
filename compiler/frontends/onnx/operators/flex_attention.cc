// FlexAttention, whose subgraphs change the scores and the probabilities.
#include <cmath>

#include "compiler/frontends/onnx/operators/table.h"
#include "compiler/frontends/onnx/scope.h"

namespace partita::onnx {
namespace {

Value modified(const Node& node, std::string_view name, Value x) {
  if (!node.has(name)) return x;
  const Values results = asTensors(node.scope().call(node.subgraph(name), {{x}}));
  if (results.size() != 1) invalid("'{}' must give one tensor, but gives {}", name, results.size());
  return reshape(results.front(), x.shape());
}

// Each head of b is shared by neighbouring heads of a.
Value timesSharedHeads(Value a, Value b) {
  if (a.dim(1) == b.dim(1)) return matmul(a, b);
  const Value groups =
      reshape(a, {a.dim(0), b.dim(1), floorDiv(a.dim(1), max(b.dim(1), 1)), a.dim(2), a.dim(3)});
  return reshape(matmul(groups, unsqueeze(b, {2})), {a.dim(0), a.dim(1), a.dim(2), b.dim(3)});
}

Value flexAttention(const Node& node) {
  const Value q = widened(node.input(0, 4));
  const Value k = widened(node.input(1, 4));
  const Value v = widened(node.input(2, 4));
  const double scale =
      node.has("scale")
          ? node.real("scale")
          : 1 / std::sqrt(requireStatic(node.graph(), {q.dim(3)}, "the depth of a head")[0]);
  const Value scores = cast(timesSharedHeads(q, transpose(k, {0, 1, 3, 2})) * scale,
                            node.element("softmax_precision", q.element()));
  const Value weights =
      modified(node, "prob_mod", softmax(modified(node, "score_mod", scores), -1));
  return cast(timesSharedHeads(cast(weights, v.element()), v), node.input(0).element());
}

}  // namespace

Operators flexAttentionOperators() { return {{"FlexAttention", flexAttention}}; }

}  // namespace partita::onnx
