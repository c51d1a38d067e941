// Makes a graph from a seed. Every graph is well conditioned, so that any difference between two
// backends is a fault: magnitudes stay near 1, and whatever is discontinuous, such as a comparison
// or a sort, reads only values that every backend computes exactly.
#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "compiler/ir/expressions.h"

namespace partita::test {

struct Tensor {
  Value value;
  // The fewest bits of any float that it was rounded to; kExact if it never was.
  static constexpr int kExact = 64;
  int bits = kExact;
  double magnitude = 2;  // an estimate, for floats

  bool isExact() const { return bits == kExact; }
  // The same elements, moved or selected.
  Tensor moved(Value other) const { return {other, bits, magnitude}; }
};

// The result of arithmetic on the operands.
Tensor computed(Value value, std::initializer_list<Tensor> operands, double magnitude);

// A part of a seed's graph, for shrinking a failure.
struct Excerpt {
  std::optional<int> output;  // the one tensor to return
  std::set<int> cut;          // tensors that become inputs
};

// What running a generated graph takes.
struct Generated {
  static constexpr int kRuns = 2;
  std::array<std::vector<Constant>, kRuns> inputs;  // at small and at large sizes
  std::vector<int> outputBits;
  int tensors = 0;
  // The graphs that share the module.
  struct Part {
    uint64_t seed;
    size_t firstInput, endInput;
  };
  std::vector<Part> graphs;
};

class Generator {
 public:
  using Filter = std::function<bool(const Tensor&)>;

  // Adds to what the graph and `generated` already hold, so that one module can have many graphs.
  Generator(Graph& graph, uint64_t seed, Generated& generated);
  void generate(const Excerpt& excerpt);

  Graph& graph() const { return graph_; }
  // Inclusive.
  int64_t between(int64_t low, int64_t high);
  bool oneIn(int64_t chances) { return between(1, chances) == 1; }
  template <class Choice>
  Choice oneOf(std::initializer_list<Choice> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  Ints permutation(int rank);
  int64_t axisOf(Value x) { return between(0, x.rank() - 1); }
  Ints someAxes(Value x);

  // Mostly the graph's own float type.
  DType floatType();
  DType integerType();
  // Around the widths of vectors and tiles.
  int64_t width(int64_t most = 70);
  // Small, and sometimes a symbol.
  Dim size();
  Shape shape(int rank);

  Tensor input(DType element, const Shape& shape);
  // Multiples of an eighth of `scale`, for floats.
  Tensor weights(DType element, const Ints& shape, double scale = 1);
  // Floats of up to `scale` that use all their bits, as trained weights do.
  Tensor learnedWeights(DType element, const Ints& shape, double scale);
  // Most likely a recent one.
  std::optional<Tensor> earlier(const Filter& filter);
  // An earlier tensor, or else a new input of that type and rank.
  Tensor pick(const Filter& filter, DType element, int rank);
  Tensor pickAny(int leastRank = 1);
  Tensor pickFloat(int leastRank = 1);
  Tensor pickExact();
  // An earlier tensor, an input or a constant of exactly that shape.
  Tensor tensorOf(DType element, const Shape& shape, bool exact = false);
  // The same, but it only broadcasts to the shape.
  Tensor partner(DType element, const Shape& shape, bool exact = false);

 private:
  Constant randomValues(DType element, const Ints& shape, double scale, std::mt19937_64& random);

  Graph& graph_;
  Generated& generated_;
  uint64_t seed_;
  std::mt19937_64 random_;
  DType floats_ = DType::kF32;
  std::vector<Dim> symbols_;
  std::map<std::string, std::array<int64_t, Generated::kRuns>> sizes_;
  std::vector<Tensor> tensors_;
  int inputs_ = 0;
};

// A way to add one tensor, and how often it is taken.
struct Step {
  int weight;
  Tensor (*take)(Generator&);
};
std::vector<Step> elementwiseSteps();
std::vector<Step> movementSteps();
std::vector<Step> heavySteps();

}  // namespace partita::test
