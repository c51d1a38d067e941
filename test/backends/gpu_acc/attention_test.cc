#include "test/backends/gpu_acc/tiers.h"
#include "test/support/attention_forms.h"

namespace partita::test {
namespace {

void checkHiding(MatrixUnits units, const AttentionCase& form) {
  CAPTURE(units, form.hiding, form.queries, form.keys, form.depth, form.element, form.isDynamic);
  const Tolerance tolerance = form.element == DType::kBF16  ? Tolerance{.ofLargest = 2e-2}
                              : form.element == DType::kF16 ? kHalfModelTolerance
                                                            : kModelTolerance;
  CHECK(differenceFromReference(form, optionsFor(gpuWith(units)), form.inputs(), tolerance) == "");
}

TEST_CASE("Portable attention hides keys", "[hiding]") {
  checkHiding(MatrixUnits::kNone, {Hiding::kCausal, 70, 75, 18, DType::kF32, true});
  checkHiding(MatrixUnits::kNone, {Hiding::kWindowAndLengths, 37, 140, 8});
  checkHiding(MatrixUnits::kNone, {Hiding::kMask, 5, 40, 8});
}

TEST_CASE("Attention on the matrix units hides keys", "[hiding]") {
  checkHiding(MatrixUnits::kNvidiaMma, {Hiding::kCausal, 37, 75, 8, DType::kF16});
  checkHiding(MatrixUnits::kNvidiaMma, {Hiding::kWindowAndLengths, 37, 96, 8});
  checkHiding(MatrixUnits::kNvidiaMma, {Hiding::kFill, 5, 40, 8});
}

TEST_CASE("Attention with deep heads hides keys", "[hiding]") {
  checkHiding(MatrixUnits::kNone, {Hiding::kCausal, 9, 20, 132});
  checkHiding(MatrixUnits::kNone, {Hiding::kWindowAndLengths, 9, 20, 132});
}

TEST_CASE("An infinite value stays infinite on the matrix units", "[hiding]") {
  const BuildGraph build = [](Graph& graph) {
    const Value x = input(graph, DType::kF32, {1, 20, 8});
    const Value isFirst =
        equal(iota(graph, DType::kI32, {1, 20, 1}, 1) + iota(graph, DType::kI32, {1, 1, 8}, 2), 0);
    output(attention(x, x, where(isFirst, HUGE_VAL, x), {}, 0.5));
  };
  CHECK(differenceFromReference(build, optionsFor(gpuWith(MatrixUnits::kNvidiaMma))) == "");
}

TEST_CASE("Attention hides keys in every tier, type and form", "[.card]") {
  const MatrixUnits units = GENERATE(MatrixUnits::kNone, MatrixUnits::kNvidiaMma);
  const Hiding hiding =
      GENERATE(Hiding::kCausal, Hiding::kWindowAndLengths, Hiding::kMask, Hiding::kFill);
  checkHiding(units, {hiding, 256, 256, 64, DType::kF16});
  checkHiding(units, {hiding, 70, 200, 80, DType::kBF16, true});
  checkHiding(units, {hiding, 300, 197, 128});
  checkHiding(units, {hiding, 33, 67, 160});
}

}  // namespace
}  // namespace partita::test
