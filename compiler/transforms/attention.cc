// Finds attention where it is spelled out as two products around a softmax.
#include <algorithm>
#include <cmath>

#include "compiler/transforms/axes.h"
#include "compiler/transforms/matching.h"
#include "compiler/transforms/passes.h"

namespace partita {
namespace {

constexpr int kMostSteps = 8;

// One operation between the product of queries and keys and the softmax.
struct Step {
  Op op;
  int scores;  // the operand that the scores come in by
};

// Whether the reshape changes only the batch dimensions.
bool regroupsBatches(Op op) {
  if (!op || op.primitive() != Primitive::kReshape) return false;
  const Value before = op.operand(0);
  const Value after = op.result();
  return before.rank() >= 2 && after.rank() >= 2 && before.dim(-1) == after.dim(-1) &&
         before.dim(-2) == after.dim(-2);
}

// Adding this to any score gives this again, so adding it is as good as selecting it.
constexpr double kSwampingFill = -1e30;

// Such a fill only means "masked", and a lower one may take its place.
bool swampsScores(Value fill) {
  const std::optional<double> number = uniformValue(fill);
  return number && *number <= (fill.element() == DType::kF16 ? -HUGE_VAL : -1e9);
}

bool carriesScores(Op op, int operand) {
  if (op.operand(operand).shape() != op.result().shape()) return regroupsBatches(op);
  if (op.primitive() == Primitive::kSelect)
    return operand > 0 && swampsScores(op.operand(3 - operand));
  if (op.is(Binary::kAdd)) return true;
  const std::optional<Affine> scaled = peeled({op.result()});
  if (scaled && scaled->base == op.operand(operand)) {
    return scaled->shift == 0 && scaled->scale > 0 && std::isfinite(scaled->scale);
  }
  return op.is(Binary::kSub) && operand == 0;
}

// Follows the scores back to their product. The steps come out in the order in which they run.
Op findProduct(Value scores, std::vector<Step>& steps, int stepsLeft = kMostSteps) {
  const Op op = scores.producer();
  if (!op || isStructural(op.primitive()) || !scores.hasOneUser() || stepsLeft == 0) return {};
  if (op.primitive() == Primitive::kMatmul) return op;
  for (int i = 0; i < std::min(op.operandCount(), 3); ++i) {
    const Op product =
        carriesScores(op, i) ? findProduct(op.operand(i), steps, stepsLeft - 1) : Op();
    if (!product) continue;
    steps.push_back({op, i});
    return product;
  }
  return {};
}

// An operand of a product of the shape `from`, for the same product in the batches of `to`.
Value regrouped(Value operand, const Shape& from, const Shape& to) {
  const Shape before(from.begin(), from.end() - 2);
  Shape batch(operand.shape().begin(), operand.shape().end() - 2);
  batch.resize(before.size(), 1);
  std::optional<Shape> shape =
      operandShapeAfterReshape(batch, before, Shape(to.begin(), to.end() - 2));
  if (!shape) return {};
  shape->insert(shape->end(), {operand.dim(-2), operand.dim(-1)});
  return reshaped(operand, *shape);
}

// The scores are scale * q k^T + bias, with the batch dimensions of `shape`.
struct Scores {
  Shape shape;
  double scale = 1;
  Value bias;
};

bool takeStep(Scores& scores, const Step& step) {
  const Op op = step.op;
  if (op.primitive() == Primitive::kReshape) return true;
  if (op.is(Binary::kMul) || op.is(Binary::kDiv)) {
    const double factor = peeled({op.result()})->scale;
    scores.scale *= factor;
    if (scores.bias) scores.bias = scores.bias * factor;
    return true;
  }
  if (scores.bias && scores.shape != op.result().shape()) {
    scores.bias = regrouped(scores.bias, scores.shape, op.result().shape());
    if (!scores.bias) return false;
  }
  scores.shape = op.result().shape();
  if (op.primitive() == Primitive::kSelect) {
    Values operands = op.operands();
    Value& fill = operands[3 - step.scores];
    if (uniformValue(fill) > kSwampingFill)
      fill = scalar(op.graph(), fill.element(), kSwampingFill);
    operands[step.scores] =
        scores.bias ? scores.bias : scalar(op.graph(), op.result().element(), 0);
    scores.bias = select(operands[0], operands[1], operands[2]);
    return true;
  }
  const Value term = op.is(Binary::kSub) ? -op.operand(1) : op.operand(1 - step.scores);
  scores.bias = scores.bias ? scores.bias + term : term;
  return true;
}

// The probabilities p of select(p != p, 0, p), by which PyTorch zeroes a row that is all masked.
Value guardedAgainstNan(Value value) {
  const Op op = value.producedBy(Primitive::kSelect);
  const Op test = op ? op.operand(0).producedBy(Primitive::kCompare) : Op();
  if (!test || test.operand(0) != test.operand(1)) return {};
  const Predicate predicate = test.choice<Predicate>("predicate");
  if (predicate != Predicate::kNotEqual && predicate != Predicate::kEqual) return {};
  const int kept = predicate == Predicate::kEqual ? 1 : 2;
  const Value p = op.operand(kept);
  const bool fits = p == test.operand(0) && uniformValue(op.operand(3 - kept)) == 0;
  return fits && p.users().size() == 2 && p.shape() == value.shape() ? p : Value();
}

bool mayBeInfinite(Value value, int stepsLeft = kMostSteps) {
  if (const Constant* known = value.asConstant()) {
    return !std::ranges::all_of(known->toFloats(),
                                [](float number) { return std::isfinite(number); });
  }
  const Op op = value.producer();
  if (!op || stepsLeft == 0 || op.operandCount() > 3) return true;
  if (op.primitive() != Primitive::kSelect && !isMovement(op.primitive())) return true;
  return std::ranges::any_of(op.operands(), [&](Value operand) {
    return isFloat(operand.element()) && mayBeInfinite(operand, stepsLeft - 1);
  });
}

Value recoverAttention(Op op) {
  Value weights = op.operand(0);
  if (!weights.hasOneUser()) return {};
  if (regroupsBatches(weights.producer())) weights = weights.producer().operand(0);
  const Value guarded = guardedAgainstNan(weights);
  const Op normalizer = (guarded ? guarded : weights).producedBy(Primitive::kSoftmax);
  if (!normalizer || !weights.hasOneUser() || normalizer.integer("log") != 0 ||
      normalizer.integer("axis") != weights.rank() - 1 ||
      !std::ranges::equal(std::span(op.operand(0).shape()).first(op.result().rank() - 1),
                          std::span(op.result().shape()).first(op.result().rank() - 1))) {
    return {};
  }
  std::vector<Step> steps;
  const Op product = findProduct(normalizer.operand(0), steps);
  // Products with weights or with quantized operands have better kernels of their own.
  const auto isDequantized = [](Value value) {
    return bool(value.producedBy(Primitive::kDequantize));
  };
  if (!product || isWeight(product.operand(1)) ||
      std::ranges::all_of(product.operands(), isDequantized))
    return {};
  const Shape& productShape = product.result().shape();
  Scores scores{productShape};
  for (const Step& step : steps) {
    if (!takeStep(scores, step)) return {};
  }

  const Affine queries = withoutFactors(product.operand(0));
  const Affine keys = withoutFactors(product.operand(1));
  const double scale = scores.scale * queries.scale * keys.scale;
  const Value q = regrouped(queries.base, productShape, scores.shape);
  const Value k = regrouped(keys.base, productShape, scores.shape);
  const Value v = regrouped(op.operand(1), op.result().shape(), scores.shape);
  if (!q || !k || !v || !std::isfinite(scale) || scale <= 0) return {};
  Value result = attention(q, moveAxis(k, -1, -2), v, scores.bias, scale);
  if (guarded && scores.bias && mayBeInfinite(scores.bias)) {
    result = where(equal(reduce(Combiner::kMax, scores.bias, {-1}), -HUGE_VAL), 0, result);
  }
  return reshaped(result, op.result().shape());
}

Value dropZeroBias(Op op) {
  if (op.operandCount() < 4 || uniformValue(op.operand(3)) != 0) return {};
  return rebuilt(op, {op.operand(0), op.operand(1), op.operand(2)}, op.result().type());
}

// Every operand but the queries broadcasts by itself.
Value dropBroadcasts(Op op) {
  Values operands = op.operands();
  for (size_t i = 1; i < operands.size(); ++i) {
    const Op source = operands[i].producedBy(Primitive::kBroadcast);
    bool fits = bool(source);
    for (int axis = 0; fits && axis < operands[i].rank(); ++axis) {
      const Dim& size = source.operand(0).dim(axis);
      fits =
          size == operands[i].dim(axis) || (size == 1 && (i == 3 || axis < operands[i].rank() - 2));
    }
    if (fits) operands[i] = source.operand(0);
  }
  return operands != op.operands() ? rebuilt(op, operands, op.result().type()) : Value();
}

}  // namespace

Rules attentionRules() {
  return {{{Primitive::kMatmul}, recoverAttention},
          {{Primitive::kAttention}, dropZeroBias},
          {{Primitive::kAttention}, dropBroadcasts}};
}

}  // namespace partita
