#include "test/random_graphs/generator.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace partita::test {
namespace {

constexpr int64_t kMostElements = 12000;
constexpr int kMostAxes = 6;
constexpr double kLargestMagnitude = 4;

int significandBits(DType element) {
  switch (element) {
    case DType::kBF16: return 8;
    case DType::kF16: return 11;
    case DType::kF32: return 24;
    case DType::kF64: return 53;
    default: return Tensor::kExact;
  }
}

std::vector<Tensor (*)(Generator&)> weightedSteps() {
  std::vector<Tensor (*)(Generator&)> steps;
  for (const std::vector<Step>& family : {elementwiseSteps(), movementSteps(), heavySteps()}) {
    for (const Step& step : family) steps.insert(steps.end(), step.weight, step.take);
  }
  return steps;
}

bool canBeInput(Value value) {
  return std::ranges::all_of(
      value.shape(), [](const Dim& size) { return size.isStatic() || size.asSymbol() != nullptr; });
}

}  // namespace

Tensor computed(Value value, std::initializer_list<Tensor> operands, double magnitude) {
  int bits = significandBits(value.element());
  for (const Tensor& operand : operands) bits = std::min(bits, operand.bits);
  if (!isFloat(value.element()) || magnitude <= kLargestMagnitude) return {value, bits, magnitude};
  const double divisor = std::exp2(std::ceil(std::log2(magnitude / 2)));
  return {value / divisor, bits, magnitude / divisor};
}

Generator::Generator(Graph& graph, uint64_t seed, Generated& generated)
    : graph_(graph), generated_(generated), seed_(seed), random_(seed) {
  if (oneIn(5)) floats_ = oneOf({DType::kF16, DType::kF16, DType::kBF16, DType::kF64});
  for (int64_t count = oneOf({0, 0, 1, 2}); count > 0; --count) {
    const std::string name = fmt::format("n{}_{}", count, seed);
    sizes_[name] = {between(1, 3), between(4, 19)};
    symbols_.emplace_back(Symbol{.name = name, .typical = sizes_[name].back()});
  }
}

void Generator::generate(const Excerpt& excerpt) {
  static const auto kSteps = weightedSteps();
  const size_t firstInput = generated_.inputs[0].size();
  std::vector<Tensor> made;
  for (int64_t steps = between(2, 14); std::ssize(made) < steps;) {
    const int index = static_cast<int>(made.size());
    graph_.setCurrentNodes({graph_.addNode(fmt::format("{}.{}", seed_, index), "Step")});
    Tensor tensor = kSteps[between(0, std::ssize(kSteps) - 1)](*this);
    const bool usable =
        tensor.value.type().count().typical() <= kMostElements && tensor.value.rank() <= kMostAxes;
    if (!usable) continue;
    if (excerpt.cut.contains(index) && canBeInput(tensor.value)) {
      tensor.value = input(tensor.value.element(), tensor.value.shape()).value;
      tensors_.pop_back();
    }
    made.push_back(tensor);
    tensors_.push_back(tensor);
  }
  for (int i = 0; i < std::ssize(made); ++i) {
    const bool returned = oneIn(8) || made[i].value.isUnused();
    if (excerpt.output ? excerpt.output != i : !returned) continue;
    graph_.addOutput({fmt::format("y{}_{}", i, seed_)}, made[i].value);
    generated_.outputBits.push_back(made[i].bits);
  }
  generated_.tensors = static_cast<int>(made.size());
  generated_.graphs.push_back({seed_, firstInput, generated_.inputs[0].size()});
}

int64_t Generator::between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random_() % static_cast<uint64_t>(high - low + 1));
}

Ints Generator::permutation(int rank) {
  Ints axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  for (int i = 1; i < rank; ++i) std::swap(axes[i], axes[between(0, i)]);
  return axes;
}

Ints Generator::someAxes(Value x) {
  if (oneIn(3)) return {x.rank() - 1};
  Ints axes = permutation(x.rank());
  axes.resize(between(1, x.rank()));
  return axes;
}

DType Generator::floatType() {
  return oneIn(20) ? oneOf({DType::kF16, DType::kBF16, DType::kF32, DType::kF64}) : floats_;
}

DType Generator::integerType() {
  using enum DType;
  return oneOf({kI8, kU8, kU8, kI16, kU16, kI32, kI32, kU32, kI64, kI64, kU64});
}

int64_t Generator::width(int64_t most) {
  const int64_t drawn =
      oneOf({1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 64, 65, 70});
  return drawn <= most ? drawn : between(1, most);
}

Dim Generator::size() {
  return !symbols_.empty() && oneIn(3) ? symbols_[between(0, std::ssize(symbols_) - 1)]
                                       : Dim(between(1, 7));
}

Shape Generator::shape(int rank) {
  while (true) {
    Shape shape;
    for (int axis = 0; axis < rank; ++axis)
      shape.push_back(oneIn(axis == rank - 1 ? 2 : 5) ? Dim(width()) : size());
    if (product(shape).typical() <= kMostElements / 4) return shape;
  }
}

Constant Generator::randomValues(DType element, const Ints& shape, double scale,
                                 std::mt19937_64& random) {
  const int64_t count = std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  if (isFloat(element)) {
    std::vector<double> numbers(count);
    for (double& number : numbers) number = (static_cast<double>(random() % 17) - 8) / 8 * scale;
    return Constant::fromReals(element, shape, numbers);
  }
  // Wide integers are mostly small, so that they are sometimes equal.
  const int bits = element == DType::kBool                    ? 1
                   : bitsOf(element) > 8 && random() % 4 != 0 ? 4
                                                              : bitsOf(element);
  Ints numbers(count);
  for (int64_t& number : numbers) {
    number = isSignedInteger(element) ? static_cast<int64_t>(random()) >> (64 - bits)
                                      : static_cast<int64_t>(random() >> (64 - bits));
  }
  return Constant::fromIntegers(element, shape, numbers);
}

Tensor Generator::input(DType element, const Shape& shape) {
  // An input's dimensions are symbols, not expressions.
  Shape plain = shape;
  for (Dim& size : plain) size = size.isStatic() || size.asSymbol() != nullptr ? size : Dim(1);
  // The values have a stream of their own, so that cutting a tensor changes no later choice.
  std::mt19937_64 random(seed_ * 1000 + inputs_);
  for (int run = 0; run < Generated::kRuns; ++run) {
    Ints sizes;
    for (const Dim& size : plain)
      sizes.push_back(size.isStatic() ? size.value() : sizes_.at(size.asSymbol()->name)[run]);
    generated_.inputs[run].push_back(randomValues(element, sizes, 2, random));
  }
  const Value value = graph_.addInput({fmt::format("x{}_{}", inputs_++, seed_)}, {element, plain});
  return tensors_.emplace_back(broadcast(value, shape));
}

Tensor Generator::weights(DType element, const Ints& shape, double scale) {
  return {constant(graph_, randomValues(element, shape, scale, random_)), Tensor::kExact, scale};
}

Tensor Generator::learnedWeights(DType element, const Ints& shape, double scale) {
  std::vector<double> numbers(product(Shape(shape.begin(), shape.end())).value());
  for (double& number : numbers) number = static_cast<int64_t>(random_()) * 0x1p-63 * scale;
  return {constant(graph_, Constant::fromReals(element, shape, numbers)), Tensor::kExact, scale};
}

std::optional<Tensor> Generator::earlier(const Filter& filter) {
  std::optional<Tensor> found;
  for (size_t i = tensors_.size(); i-- > 0;) {
    const Value value = tensors_[i].value;
    const bool usable =
        !isStorageOnly(value.element()) && value.type().count().typical() <= kMostElements;
    if (!usable || !filter(tensors_[i])) continue;
    found = tensors_[i];
    if (!oneIn(3)) break;
  }
  return found;
}

Tensor Generator::pick(const Filter& filter, DType element, int rank) {
  const std::optional<Tensor> found = earlier(filter);
  return found ? *found : input(element, shape(rank));
}

Tensor Generator::pickAny(int leastRank) {
  const DType element = oneIn(3) ? integerType() : floatType();
  return pick([&](const Tensor& x) { return x.value.rank() >= leastRank; }, element,
              static_cast<int>(between(leastRank, 4)));
}

Tensor Generator::pickFloat(int leastRank) {
  const auto fits = [&](const Tensor& x) {
    return isFloat(x.value.element()) && x.value.rank() >= leastRank;
  };
  return pick(fits, floatType(), static_cast<int>(between(leastRank, 4)));
}

Tensor Generator::pickExact() {
  const auto fits = [](const Tensor& x) {
    return x.isExact() && x.value.rank() > 0 && x.value.element() != DType::kBool;
  };
  return pick(fits, oneIn(2) ? integerType() : floatType(), static_cast<int>(between(1, 4)));
}

Tensor Generator::tensorOf(DType element, const Shape& shape, bool exact) {
  const std::optional<Tensor> found = earlier([&](const Tensor& x) {
    return x.value.type() == TensorType{element, shape} && (!exact || x.isExact());
  });
  if (found && !oneIn(4)) return *found;
  return isStatic(shape) && oneIn(2) ? weights(element, staticValues(shape))
                                     : input(element, shape);
}

Tensor Generator::partner(DType element, const Shape& shape, bool exact) {
  const std::optional<Tensor> found = earlier([&](const Tensor& x) {
    if (x.value.element() != element || x.value.shape().size() > shape.size() ||
        (exact && !x.isExact()))
      return false;
    return std::equal(x.value.shape().rbegin(), x.value.shape().rend(), shape.rbegin(),
                      [](const Dim& own, const Dim& other) { return own == 1 || own == other; });
  });
  if (found && oneIn(2)) return *found;
  if (oneIn(5)) return weights(element, {});
  Shape smaller = shape;
  for (Dim& size : smaller) size = oneIn(2) ? Dim(1) : size;
  return tensorOf(element, smaller, exact);
}

}  // namespace partita::test
