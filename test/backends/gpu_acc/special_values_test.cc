// An infinity, a NaN or the largest float reaches only the sums that read it, and gives there what
// a direct float32 sum gives.
#include <cfloat>

#include "test/backends/gpu_acc/tiers.h"

namespace partita::test {
namespace {

using Catch::Matchers::ContainsSubstring;

constexpr double kSpecialValues[] = {INFINITY, -INFINITY, NAN, FLT_MAX, -FLT_MAX};

// Each element is judged by its own size, so that a huge one excuses no other.
Tolerance within(double error) { return {.absolute = error, .relative = error}; }

Constant directMatmul(const Constant& left, const Constant& right) {
  const int64_t rows = left.shape()[0], depth = left.shape()[1], columns = right.shape()[1];
  const std::vector<double> a = left.toReals(), b = right.toReals();
  std::vector<double> sums(rows * columns);
  for (int64_t i = 0; i < std::ssize(sums); ++i) {
    for (int64_t k = 0; k < depth; ++k)
      sums[i] += a[i / columns * depth + k] * b[k * columns + i % columns];
  }
  return Constant::fromReals(DType::kF32, {rows, columns}, sums);
}

TEST_CASE("A float32 matmul gives what a direct sum gives for infinite and huge operands",
          "[special]") {
  const auto [units, allowsTf32] =
      GENERATE(table<MatrixUnits, bool>({{MatrixUnits::kNone, false},
                                         {MatrixUnits::kNvidiaMma, false},
                                         {MatrixUnits::kNvidiaMma, true}}));
  constexpr int64_t kRows = 19, kDepth = 21, kColumns = 10;
  CompileOptions options = optionsFor(gpuWith(units));
  options.allowTf32 = allowsTf32;
  Compiled compiled(
      [](Graph& graph) {
        output(matmul(input(graph, DType::kF32, {kRows, kDepth}),
                      input(graph, DType::kF32, {kDepth, kColumns})));
      },
      options);
  const auto check = [&](const Constant& left, const Constant& right) {
    CHECK(mismatches(compiled.run({left, right}), {directMatmul(left, right)},
                     within(allowsTf32 ? 5e-3 : 1e-5)) == "");
  };
  const Constant left = randomTensor(DType::kF32, {kRows, kDepth}, 1);
  // The first element of `left` meets a zero, a one, and numbers that tf32 cannot hold.
  const Constant right =
      withElement(withElement(randomTensor(DType::kF32, {kDepth, kColumns}, 2), 0, 0), 1, 1);
  for (const double value : kSpecialValues) {
    CAPTURE(units, allowsTf32, value);
    check(withElement(left, 0, value), right);
    check(withElement(left, left.count() - 1, value), right);
    check(left, withElement(right, right.count() - 1, value));
    check(withElement(left, 2, value), withElement(right, 2 * kColumns, -INFINITY));
  }
  // Infinities of both signs meet in some sums, and of one sign in the others.
  check(withElement(withElement(left, 3, INFINITY), kDepth - 1, INFINITY), right);
}

// Puts each value at the start, in the middle and at the end of the one input.
void checkSpecialValues(const BuildGraph& build, const GpuProfile& gpu, double error,
                        const std::string& label) {
  Compiled actual(build, optionsFor(gpu)), expected(build, reference());
  CHECK_THAT(kernelLabels(actual), ContainsSubstring(label));
  const Constant x = expected.randomInputs().at(0);
  for (const double value : kSpecialValues) {
    for (const int64_t at : {int64_t{0}, x.count() / 2, x.count() - 1}) {
      CAPTURE(label, value, at);
      const std::vector inputs{withElement(x, at, value)};
      CHECK(mismatches(actual.run(inputs), expected.run(inputs), within(error)) == "");
    }
  }
}

TEST_CASE("The padding of an unfolded convolution's taps reads no pixel", "[special]") {
  // With free launches, a test's sizes are large.
  GpuProfile gpu = gpuWith(MatrixUnits::kNvidiaMma);
  gpu.launchMicroseconds = 0.01;
  gpu.bandwidth *= 100;
  checkSpecialValues(
      [](Graph& graph) {
        output(conv(channelsLast(input(graph, DType::kF32, {2, 3, 41, 38})),
                    weights(graph, DType::kF32, {5, 7, 3, 20}),
                    {.strides = {2, 3}, .dilations = {2, 1}, .low = {4, 3}, .high = {1, 2}}));
      },
      gpu, 1e-4, "unfolding the input");
}

TEST_CASE("A depthwise convolution inside a matmul keeps a pixel within its windows", "[special]") {
  checkSpecialValues(
      [](Graph& graph) {
        const Value spread =
            conv(input(graph, DType::kF32, {1, 5, 4, 10}),
                 weights(graph, DType::kF32, {3, 2, 1, 10}), {.low = {1, 1}, .high = {1, 0}}, 10);
        output(conv(spread, weights(graph, DType::kF32, {1, 1, 10, 6}), {}));
      },
      gpuWith(MatrixUnits::kNvidiaMma), 1e-5, "depthwise 3x2 + conv");
}

TEST_CASE("A pixel stays within its group and its windows, whatever pads the depth", "[special]") {
  const MatrixUnits units = GENERATE(MatrixUnits::kNone, MatrixUnits::kNvidiaWgmma);
  const DType element = units == MatrixUnits::kNone ? DType::kF32 : DType::kF16;
  checkSpecialValues(
      [element](Graph& graph) {
        const Value x = input(graph, element, {1, 6, 7, 6});
        const Window window{.strides = {1, 2}, .dilations = {2, 1}, .low = {2, 1}, .high = {1, 1}};
        // Tiled, direct and streamed.
        output(conv(x, weights(graph, element, {2, 3, 3, 22}), window, 2));
        output(conv(x, weights(graph, element, {2, 3, 2, 6}), window, 3));
        output(matmul(reshape(x, {2, 126}), weights(graph, element, {126, 3})));
      },
      gpuWith(units), element == DType::kF16 ? 5e-3 : 1e-5, "tile");
}

}  // namespace
}  // namespace partita::test
