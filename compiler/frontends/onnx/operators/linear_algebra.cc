// Matrix products and determinants.
#include "compiler/frontends/onnx/operators/linear_algebra.h"

#include "compiler/frontends/composites/indexing.h"
#include "compiler/frontends/onnx/operators/table.h"

namespace partita::onnx {
namespace {

Value scaled(Value x, double factor) {
  if (factor == 1) return x;
  return isFloat(x.element()) ? x * factor : cast(cast(x, DType::kF64) * factor, x.element());
}

// Gaussian elimination with partial pivoting, one column in each iteration.
Value determinant(const Node& node) {
  Graph& graph = node.graph();
  const Value x = widened(node.input(0));
  const Dim size = x.dim(-2);
  const Shape batch(x.shape().begin(), x.shape().end() - 2);
  const Dim count = product(batch);
  const Value rows = iota(graph, DType::kI64, {1, size, 1}, 1);
  const auto eliminate = [&](Value k, const Values& carried) {
    const auto columnOf = [&](Value matrix) { return gather(matrix, reshape(k, {1}), 2); };
    const Value best = argReduce(Combiner::kMax, where(rows < k, -1, abs(columnOf(carried[0]))), 1);
    const Value sources = where(equal(rows, k), best, where(equal(rows, best), k, rows));
    const Value swapped = gatherNd(carried[0], sources, 1);
    const Value pivotRow = gather(swapped, reshape(k, {1}), 1);
    const Value pivot = columnOf(pivotRow);
    const Value factors = where((rows > k) & notEqual(pivot, 0), columnOf(swapped) / pivot, 0);
    return Iteration{.carried = {swapped - factors * pivotRow,
                                 carried[1] * where(equal(best, k), pivot, -pivot)}};
  };
  const Values done = loop(
      dimValue(graph, size), {},
      {reshape(x, {count, size, size}), full(graph, x.element(), {count, 1, 1}, 1)}, eliminate);
  return cast(reshape(done[1], batch), node.input(0).element());
}

// One matmul for each group that is selected, over the rows that select it. Gathering a matrix for
// each row would take rows times more memory than the weights.
Value groupedMatMul(const Node& node) {
  Graph& graph = node.graph();
  const Value x = node.input(0, 2), weights = node.input(1, 3), selections = node.input(2, 2);
  const Value bias = node.has(3) ? node.input(3, 2) : Value();
  const bool isTransposed = node.flag("transB");
  const Shape shape{x.dim(0), selections.dim(1), weights.dim(isTransposed ? 1 : 2)};
  const Dim count = shape[0] * shape[1];
  if (count == 0) return full(graph, x.element(), shape, 0);
  const Value checked = checkIndices(selections, weights.dim(0), NegativeIndices::kFail);
  const Value groups = reshape(cast(checked, DType::kI64), {count});
  const auto multiplyGroup = [&](Value group, const Values& before) {
    const Value places = truePositions(equal(groups, group));
    const auto withProducts = [&] {
      const Value matrix = gather(weights, group, 0);
      Value y = matmul(gather(x, places / dimValue(graph, shape[1]), 0),
                       isTransposed ? transpose(matrix, {1, 0}) : matrix);
      if (bias) y = y + gather(bias, group, 0);
      return Values{scatter(before[0], places, y, Combiner::kReplace)};
    };
    return Iteration{.carried = ifElse(dimValue(graph, places.dim(0)) > 0, withProducts,
                                       [&] { return before; })};
  };
  const Value zeros = full(graph, x.element(), {count, shape[2]}, 0);
  return reshape(loop(dimValue(graph, weights.dim(0)), {}, {zeros}, multiplyGroup)[0], shape);
}

}  // namespace

Value gemm(const Node& node, Value a, Value b, Value c) {
  const auto oriented = [&](Value matrix, std::string_view flag) {
    return node.flag(flag) && matrix.rank() > 1 ? moveAxis(matrix, -1, -2) : matrix;
  };
  const Value left = oriented(a, "transA");
  const Value y = scaled(matmul(left, oriented(b, "transB")), node.real("alpha", 1));
  const double beta = node.real("beta", 1);
  return c && beta != 0 ? broadcast(y + scaled(c, beta), y.shape()) : y;
}

Operators linearAlgebraOperators() {
  return {
      {"Det", determinant},
      {"Einsum", einsum},
      {"Gemm",
       [](const Node& node) {
         const Value a = node.opset() < 29 ? node.input(0, 2) : node.input(0);
         return gemm(node, a, node.input(1, 2), node.optionalInput(2));
       }},
      {"GroupedMatMul", groupedMatMul, {Primitive::kScan, Primitive::kScatter}},
      {"MatMul", [](const Node& node) { return matmul(node.input(0), node.input(1)); }},
  };
}

}  // namespace partita::onnx
