// Losses and counts of n-grams.
#include "compiler/frontends/composites/indexing.h"
#include "compiler/frontends/onnx/operators/table.h"

namespace partita::onnx {
namespace {

Value negativeLogLikelihood(const Node& node, Value logProbabilities) {
  const Value x = widened(logProbabilities);
  const Value given = cast(node.input(1), DType::kI64);
  const Value isCounted =
      node.has("ignore_index")
          ? notEqual(given, dimValue(node.graph(), node.integer("ignore_index")))
          : full(node.graph(), DType::kBool, given.shape(), 1);
  const Value target = checkIndices(where(isCounted, given, 0), x.dim(1), NegativeIndices::kFail);
  if (node.has(2)) {
    const Dim weights = node.input(2, 1).dim(0);
    guard(node.graph(), weights - x.dim(1), "there are {} weights for {} classes",
          {weights, x.dim(1)});
  }
  const Value weight = node.has(2)
                           ? where(isCounted, gather(widened(node.input(2, 1)), target, 0), 0)
                           : cast(isCounted, x.element());
  const Value picked = squeeze(gatherElements(x, unsqueeze(target, {1}), 1), {1});
  const Value losses = where(isCounted, -picked * weight, 0);
  const auto total = [](Value each) {
    return reshape(reduce(Combiner::kSum, each, axesBetween(0, each.rank())), {});
  };
  const int reduction = node.choice("reduction", {"mean", "sum", "none"});
  Value result = reduction == 2 ? losses : total(losses);
  if (reduction == 0) result = result / total(weight);
  return cast(result, logProbabilities.element());
}

Values softmaxCrossEntropy(const Node& node) {
  const Value logProbabilities = softmax(node.input(0), 1, true);
  return {negativeLogLikelihood(node, logProbabilities), logProbabilities};
}

// How often each row of `grams` stands in each row of `tokens`, with `stride` between its elements:
// grams x batch.
Value occurrences(Value tokens, Value grams, int64_t stride) {
  const int64_t length = grams.dim(1).value();
  const Dim places = tokens.dim(1) - Dim(length - 1) * stride;
  if (provablyLessEqual(places, 0))
    return full(tokens.graph(), DType::kF32, {grams.dim(0), tokens.dim(0)}, 0);
  Value matches = scalar(tokens.graph(), DType::kBool, 1);
  for (int64_t i = 0; i < length; ++i) {
    matches = matches & equal(sliceAxis(tokens, 1, i * stride, max(places, 0)),
                              unsqueeze(sliceAxis(grams, 1, i, 1), {2}));
  }
  return squeeze(reduce(Combiner::kSum, cast(matches, DType::kF32), {2}), {2});
}

Value tfIdfVectorizer(const Node& node) {
  constexpr int64_t kMostSkips = 256;
  Graph& graph = node.graph();
  if (node.has("pool_strings")) unsupported("strings are not supported");
  const Value x = cast(node.input(0), DType::kI64);
  const Value tokens = x.rank() == 1 ? unsqueeze(x, {0}) : cast(node.input(0, 2), DType::kI64);
  const Ints pool = node.integers("pool_int64s");
  const Ints outputs = node.integers("ngram_indexes");
  const int64_t skips = node.integer("max_skip_count");
  if (outputs.empty() || std::ranges::min(outputs) < 0)
    invalid("it needs output positions that are not negative");
  if (skips > kMostSkips) unsupported("it skips {} tokens, but {} is the most", skips, kMostSkips);
  Ints starts = node.integers("ngram_counts");
  starts.push_back(std::ssize(pool));

  const Value all = constant(graph, Constant::fromIntegers(DType::kI64, {std::ssize(pool)}, pool));
  Values counts;
  for (int64_t n = 1; n < std::ssize(starts); ++n) {
    const Dim size = Dim(starts[n]) - starts[n - 1];
    if (size.value() < 0) invalid("its n-gram counts are not in order");
    const Value grams = reshape(sliceAxis(all, 0, starts[n - 1], size), {floorDiv(size, n), n});
    Value count = full(graph, DType::kF32, {grams.dim(0), tokens.dim(0)}, 0);
    const bool isCounted =
        size != 0 && n >= node.integer("min_gram_length") && n <= node.integer("max_gram_length");
    for (int64_t skip = 0; isCounted && skip <= (n == 1 ? 0 : skips); ++skip) {
      count = count + occurrences(tokens, grams, skip + 1);
    }
    counts.push_back(count);
  }
  const Dim width = Dim(std::ranges::max(outputs)) + 1;
  const Value places =
      constant(graph, Constant::fromIntegers(DType::kI64, {std::ssize(outputs)}, outputs));
  Value y = transpose(scatter(full(graph, DType::kF32, {width, tokens.dim(0)}, 0), places,
                              concat(counts, 0), Combiner::kSum),
                      {1, 0});
  const int mode = node.choice("mode", {"TF", "IDF", "TFIDF"});
  const std::vector<double> weights = node.reals("weights");
  if (mode == 1) y = minimum(y, 1);
  if (mode != 0 && !weights.empty())
    y = y * constant(graph, Constant::fromReals(DType::kF32, {std::ssize(weights)}, weights));
  return x.rank() == 1 ? squeeze(y, {0}) : y;
}

}  // namespace

Operators statisticsOperators() {
  return {
      {"NegativeLogLikelihoodLoss",
       [](const Node& node) { return negativeLogLikelihood(node, node.input(0)); }},
      {"SoftmaxCrossEntropyLoss", softmaxCrossEntropy},
      {"TfIdfVectorizer", tfIdfVectorizer, {Primitive::kScatter}},
  };
}

}  // namespace partita::onnx
