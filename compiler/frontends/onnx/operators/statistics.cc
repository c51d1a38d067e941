// Losses and counts of n-grams.
#include <unordered_map>

#include "compiler/frontends/composites/indexing.h"
#include "compiler/frontends/composites/lookup.h"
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

// Equal keys get equal numbers, which are below the number of keys.
Ints numbered(const Ints& keys) {
  std::unordered_map<int64_t, int64_t> known;
  Ints numbers;
  for (const int64_t key : keys)
    numbers.push_back(known.try_emplace(key, known.size()).first->second);
  return numbers;
}

// Tables that follow n-grams token by token, as a trie does. The key of a prefix is the number of
// the prefix before it, times the size of the vocabulary, plus the number of its last token. The
// last table gives the n-gram's output.
std::vector<LookupTable> trieOf(Graph& graph, std::span<const int64_t> grams, int64_t length,
                                int64_t vocabulary, std::span<const int64_t> outputs) {
  std::vector<LookupTable> levels;
  Ints prefixes(outputs.size());
  for (int64_t level = 0; level < length; ++level) {
    for (size_t i = 0; i < prefixes.size(); ++i) {
      prefixes[i] = prefixes[i] * vocabulary + grams[i * length + level];
    }
    Ints numbers = level + 1 < length ? numbered(prefixes) : Ints(outputs.begin(), outputs.end());
    levels.emplace_back(graph, prefixes, numbers);
    prefixes = std::move(numbers);
  }
  return levels;
}

// The output of the n-gram that starts at each place, with `stride` between its tokens, or -1.
Value outputsAt(Value words, const std::vector<LookupTable>& trie, int64_t vocabulary,
                int64_t stride) {
  Graph& graph = words.graph();
  const Dim places = max(words.dim(1) - Dim(std::ssize(trie) - 1) * stride, 0);
  Value prefix = dimValue(graph, 0);
  for (int64_t level = 0; level < std::ssize(trie); ++level) {
    const Value word = sliceAxis(words, 1, level * stride, places);
    // After a miss, every key is negative.
    prefix = trie[level].find(prefix * dimValue(graph, vocabulary) + word, dimValue(graph, -1));
  }
  return prefix;
}

// How often each position below `width` is in each row. A position of -1 counts nowhere.
Value histograms(Value positions, const Dim& width) {
  Graph& graph = positions.graph();
  const Dim bins = positions.dim(0) * width;
  const Shape flat{positions.type().count()};
  const Value rows = iota(graph, DType::kI64, {positions.dim(0), 1}, 0) * dimValue(graph, width);
  const Value bin = where(positions >= 0, rows + positions, dimValue(graph, bins));
  const Value counts = scatter(full(graph, DType::kF32, {bins}, 0), reshape(bin, flat),
                               full(graph, DType::kF32, flat, 1), Combiner::kSum);
  return reshape(counts, {positions.dim(0), width});
}

Value tfIdfVectorizer(const Node& node) {
  constexpr int64_t kMostSkips = 256;
  Graph& graph = node.graph();
  if (node.has("pool_strings")) unsupported("strings are not supported");
  const Value x = cast(node.input(0), DType::kI64);
  const Value tokens = x.rank() == 1 ? unsqueeze(x, {0}) : cast(node.input(0, 2), DType::kI64);
  const Ints pool = node.integers("pool_int64s");
  const Ints outputs = node.integers("ngram_indexes");
  const int64_t shortest = node.integer("min_gram_length");
  const int64_t longest = node.integer("max_gram_length");
  const int64_t skips = node.integer("max_skip_count");
  if (outputs.empty() || std::ranges::min(outputs) < 0)
    invalid("it needs output positions that are not negative");
  if (skips > kMostSkips) unsupported("it skips {} tokens, but {} is the most", skips, kMostSkips);
  Ints starts = node.integers("ngram_counts");
  starts.push_back(std::ssize(pool));

  // Tokens that are not in the pool share the last number.
  const Ints poolWords = numbered(pool);
  const int64_t vocabulary = std::ssize(pool) + 1;
  const Value words =
      LookupTable(graph, pool, poolWords).find(tokens, dimValue(graph, vocabulary - 1));
  Values found{full(graph, DType::kI64, {tokens.dim(0), 0}, 0)};
  std::span<const int64_t> outputsLeft = outputs;
  for (int64_t n = 1; n < std::ssize(starts); ++n) {
    if (starts[n - 1] < 0 || starts[n] < starts[n - 1] || starts[n] > std::ssize(pool)) {
      invalid("its n-gram counts are not in order");
    }
    const auto grams = std::span(poolWords).subspan(starts[n - 1], starts[n] - starts[n - 1]);
    if (grams.size() % n != 0 || grams.size() / n > outputsLeft.size()) {
      invalid("its pool does not hold one whole n-gram for each output position");
    }
    const auto own = outputsLeft.first(grams.size() / n);
    outputsLeft = outputsLeft.subspan(own.size());
    if (n < shortest || n > longest || grams.empty()) continue;
    const std::vector<LookupTable> trie = trieOf(graph, grams, n, vocabulary, own);
    for (int64_t stride = 1; stride <= (n == 1 ? 1 : skips + 1); ++stride) {
      if (provablyLessEqual(tokens.dim(1), Dim(n - 1) * stride)) break;
      found.push_back(outputsAt(words, trie, vocabulary, stride));
    }
  }
  const Dim width = Dim(std::ranges::max(outputs)) + 1;
  Value y = histograms(concat(found, 1), width);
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
