#include "backends/cpu_acc/compiler/kernels/right_operand.h"

#include "backends/cpu_acc/compiler/kernels/integer_dots.h"
#include "backends/cpu_acc/compiler/kernels/packed_weights.h"
#include "compiler/codegen/element_types.h"

namespace partita::cpu_acc {
namespace {

constexpr int64_t kCacheLine = 64;

bool isInNibbles(const Product& product) { return bitsOf(product.weights.element()) <= 4; }

Expr unpackNibbles(Expr words, DType element) {
  KernelBuilder& builder = *words.builder;
  Ints order(kLanes);
  std::vector<Expr> shifts;
  const DType word = isSignedInteger(element) ? DType::kI32 : DType::kU32;
  for (int i = 0; i < kLanes; ++i) {
    order[i] = i % 2;
    shifts.push_back(builder.integer(word, 28 - i / 2 * 4));
  }
  return convert((shuffled(bitcast(words, word), order) << concatenate(shifts)) >> 28,
                 computeType(element));
}

}  // namespace

RightOperand::RightOperand(Kernel& kernel, const Product& product, int vectors,
                           const Dim& stepsPerPass)
    : kernel_(kernel), builder_(kernel.builder), product_(product), parts_(product.partsPerStep()) {
  if (product.weights) {
    auto [key, blob] = packedWeights(product);
    const DType stored = product.quantized || isInNibbles(product)
                             ? DType::kI32
                             : storedType(product.weights.element(), builder_.target());
    packed_ = builder_.buffer(builder_.arguments().weight(key, std::move(blob)), stored);
  }
  const bool isReady = product.weights == product.right && parts_ == 1 &&
                       (product.quantized || packed_.base.element() == product.sumType());
  if (!product.columns.isStatic() || !isReady) {
    staged_ = builder_.scratch(product.sumType(), partita::product(product.outerTaps()) *
                                                      stepsPerPass * parts_ * vectors * kLanes);
  }
}

int RightOperand::lanesOfVector(int vector) const {
  if (product_.fold > 1) return kLanes;
  return static_cast<int>(
      std::min<int64_t>(panel_.columns.value() - int64_t{vector} * kLanes, kLanes));
}

Dim RightOperand::packedStep(const Dim& step, const Dim& vector) const {
  return (product_.matrixAt(panel_.inBatch) * product_.vectors() + vector) * product_.steps() +
         step;
}

Expr RightOperand::loadPacked(const Dim& step, const Dim& vector) {
  const Dim index = packedStep(step, vector);
  const DType element = product_.weights.element();
  if (isInNibbles(product_))
    return unpackNibbles(builder_.load(packed_, index * 2 + lane(2)), element);
  const Expr stored = builder_.load(packed_, index * kLanes + lane(kLanes));
  return product_.quantized ? stored : decode(stored, element);
}

Expr RightOperand::fetch(const Dim& step, const Dim& vector, int lanes, int part) {
  if (product_.factors == Factors::kWords)
    return widenedHalf(loadPacked(step, vector), product_.fold, part);
  if (product_.weights == product_.right) return loadPacked(step, vector);
  if (product_.weights) {
    const Expr encoded = lanesFrom(loadPacked(step, vector), 0, lanes);
    kernel_.access.readFrom(product_.weights,
                            [encoded](const Position& /*at*/) { return encoded; });
  }
  const Position at = product_.rightAt(panel_.inBatch, step, vector * kLanes + lane(lanes));
  const Expr values = splat(kernel_.access.read(product_.right, at), lanes);
  if (product_.weights) kernel_.access.readFrom(product_.weights, {});
  return padded(values, kLanes, builder_.number(values.element(), 0));
}

void RightOperand::start(const Panel& panel, bool isShared) {
  panel_ = panel;
  isStaged_ = staged_ && (isShared || !product_.columns.isStatic());
  if (!isStaged_) return;
  builder_.loop(product(product_.outerTaps()) * panel.steps, [&](const Dim& step) {
    const Dim slot = step * parts_ * panel.vectors * kLanes;
    if (panel.columns.isStatic()) {
      for (int i = 0; i < parts_ * panel.vectors; ++i) {
        const int vector = i % panel.vectors;
        builder_.store(*staged_, slot + i * kLanes + lane(kLanes),
                       fetch(panel.firstStep + step, panel.firstVector + vector,
                             lanesOfVector(vector), i / panel.vectors));
      }
      return;
    }
    builder_.store(*staged_, slot + lane(panel.vectors * kLanes),
                   builder_.number(product_.sumType(), 0));
    builder_.vectorLoop(panel.columns, kLanes, [&](const Dim& column) {
      const Position at = product_.rightAt(panel.inBatch, panel.firstStep + step,
                                           panel.firstVector * kLanes + column);
      builder_.store(*staged_, slot + column, kernel_.access.read(product_.right, at));
    });
  });
}

Expr RightOperand::atStep(const Dim& run, const Dim& step, int part, int vector) {
  const Dim index = run * panel_.steps + step;
  if (isStaged_) {
    const Dim slot = (index * parts_ + part) * panel_.vectors + vector;
    return builder_.load(*staged_, slot * kLanes + lane(kLanes));
  }
  return fetch(panel_.firstStep + index, panel_.firstVector + vector, lanesOfVector(vector), part);
}

Expr RightOperand::maySaturate(const Dim& run, const Dim& step) {
  auto [key, blob] = packedSaturatingSteps(product_);
  const Memory flags =
      builder_.buffer(builder_.arguments().weight(key, std::move(blob)), DType::kU8);
  const Dim index = packedStep(panel_.firstStep + run * panel_.steps + step, panel_.firstVector);
  return isNotEqual(builder_.load(flags, index), 0);
}

void RightOperand::prefetch(const Dim& run, const Dim& step, const Dim& tile, int64_t tiles) {
  if (!product_.weights) return;
  const int64_t perStep = packedBytesPerStep(product_);
  const Dim stepsPerPass = product(product_.outerTaps()) * panel_.steps;
  const Dim thisVector =
      product_.matrixAt(panel_.inBatch) * product_.vectors() + panel_.firstVector;
  // After a run's last part comes the first of the next panel.
  const Dim nextStep = panel_.firstStep + stepsPerPass;
  const Dim next = thisVector * product_.steps() + nextStep +
                   floorDiv(nextStep, product_.steps()) * (panel_.vectors - 1) * product_.steps();

  // A tile takes `streams` vectors, or one of `parts` parts of one.
  const int64_t streams = divideUp(panel_.vectors, tiles);
  const auto parts = static_cast<int64_t>(std::bit_floor<uint64_t>(
      std::clamp<int64_t>(tiles / panel_.vectors, 1, std::min(perStep, kCacheLine / 4))));
  const Dim part = min(floorDiv(tile, panel_.vectors), parts - 1);
  const Memory bytes =
      builder_.buffer(static_cast<int>(packed_.base.instruction().integer), DType::kU8);
  for (int64_t i = 0; i < streams; ++i) {
    const Dim vector = mod(tile * streams + i, panel_.vectors);
    builder_.prefetch(bytes,
                      (next + vector * product_.steps()) * perStep +
                          (part * stepsPerPass + run * panel_.steps + step) * (perStep / parts));
  }
}

}  // namespace partita::cpu_acc
