// An output of a convolution depends only on its window, also where Winograd's method is faster.
#include "test/backends/cpu_acc/every_level.h"

namespace partita::test {
namespace {

constexpr int64_t kSide = 22;

Constant changed(const Constant& tensor, const std::function<double(int64_t, double)>& change) {
  std::vector<double> values = tensor.toReals();
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = change(i, values[i]);
  return Constant::fromReals(tensor.element(), tensor.shape(), values);
}

Constant noise(const Ints& shape) { return randomTensor(DType::kF32, shape, 5); }

// Calls `check` with what each instruction set and CpuRef make of the image. With `trains`, the
// filters are an input.
void convolve(const Constant& image, const Constant& filters, bool trains,
              const std::function<void(std::span<const double>, std::span<const double>)>& check) {
  const auto shapeOf = [](const Constant& x) { return Shape(x.shape().begin(), x.shape().end()); };
  const BuildGraph build = [&](Graph& graph) {
    const Value x = input(graph, shapeOf(image));
    const Value weights = trains ? input(graph, shapeOf(filters)) : constant(graph, filters);
    output(conv(x, weights, {.low = {1, 1}, .high = {1, 1}}));
  };
  const std::vector inputs = trains ? std::vector{image, filters} : std::vector{image};
  const std::vector<double> expected = Compiled(build, reference()).run(inputs)[0].toReals();
  for (const std::string& level : runnableLevels()) {
    CAPTURE(level);
    CompileOptions options = generatedFor(level);
    options.trains = trains;
    check(Compiled(build, options).run(inputs)[0].toReals(), expected);
  }
}

TEST_CASE("an outlier reaches only the outputs whose window holds it") {
  // The second's filters are too large to be stored transformed, and the third's are being trained.
  const auto [channels, columns, trains] =
      GENERATE(table<int64_t, int64_t, bool>({{24, 40, false}, {136, 112, false}, {32, 32, true}}));
  const std::map<int64_t, double> outliers{{0, NAN},
                                           {3 * kSide + 9, INFINITY},
                                           {9 * kSide + 2, 1e30},
                                           {10 * kSide + 14, -9999},
                                           {kSide * kSide - 1, 3e38}};
  const Constant image = changed(noise({1, kSide, kSide, channels}), [&](int64_t i, double x) {
    const int64_t pixel = i / channels;
    return outliers.contains(pixel) && i % channels == channels - 1 - pixel % 3 ? outliers.at(pixel)
                                                                                : x;
  });
  const auto isReached = [&](int64_t pixel) {
    return std::ranges::any_of(outliers, [&](const auto& outlier) {
      return std::abs(outlier.first / kSide - pixel / kSide) <= 1 &&
             std::abs(outlier.first % kSide - pixel % kSide) <= 1;
    });
  };
  convolve(image, noise({3, 3, channels, columns}), trains, [&](auto actual, auto expected) {
    int wrong = 0;
    for (int64_t i = 0; i < std::ssize(actual); ++i) {
      const double allowed = 2e-4 + (isReached(i / columns) ? 1e-4 * std::abs(expected[i]) : 0);
      const bool isAlike =
          actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]));
      wrong += isAlike || std::abs(actual[i] - expected[i]) <= allowed ? 0 : 1;
    }
    CHECK(wrong == 0);
  });
}

TEST_CASE("a window of zeros gives exactly zero, however small its neighbours are") {
  const double scale = GENERATE(1.0, 1e-25);
  const Constant image = changed(noise({1, kSide, kSide, 32}), [&](int64_t i, double x) {
    return i / 32 % kSide > 6 && i / 32 / kSide > 4 ? 0 : x * scale;
  });
  convolve(image, noise({3, 3, 32, 32}), false, [](auto actual, auto expected) {
    CHECK(std::ranges::count(expected, 0) == (kSide - 8) * (kSide - 6) * 32);
    CHECK(std::ranges::equal(actual, expected,
                             [](double a, double b) { return (a == 0) == (b == 0); }));
  });
}

TEST_CASE("filters of whole numbers or short fractions sum whole numbers exactly") {
  const double unit = GENERATE(1.0, 1.0 / 16);
  const auto whole = [](const Constant& x, double step) {
    return changed(x, [step](int64_t, double value) { return std::round(value * 20) * step; });
  };
  const Constant image = changed(whole(noise({1, kSide, kSide, 32}), 1),
                                 [](int64_t, double value) { return value + 30; });
  convolve(image, whole(noise({3, 3, 32, 32}), unit), false,
           [](auto actual, auto expected) { CHECK(std::ranges::equal(actual, expected)); });
}

TEST_CASE("a filter does not see the channels under its zeros") {
  // Even filters read the even channels, which are zero in most of the image.
  const Constant filters = changed(noise({3, 3, 32, 32}), [](int64_t i, double weight) {
    return i / 32 % 2 == i % 2 ? weight : 0;
  });
  const Constant image = changed(noise({1, kSide, kSide, 32}), [](int64_t i, double x) {
    return i % 2 == 0 && i / 32 % kSide > 2 ? 0 : x;
  });
  convolve(image, filters, false, [](auto actual, auto expected) {
    CHECK(std::ranges::equal(actual, expected,
                             [](double a, double b) { return (a == 0) == (b == 0); }));
  });
}

TEST_CASE("a large channel that a filter ignores does not hide an outlier") {
  constexpr int64_t kOutlier = 9 * kSide + 9;
  const Constant filters = changed(noise({3, 3, 32, 32}), [](int64_t i, double weight) {
    return i / 32 % 32 == 0 && i % 32 == 0 ? 0 : weight;
  });
  const Constant image = changed(noise({1, kSide, kSide, 32}), [](int64_t i, double x) {
    return i % 32 == 0 ? 1e6 : i == kOutlier * 32 + 1 ? -1e6 : x;
  });
  convolve(image, filters, false, [](auto actual, auto expected) {
    double worst = 0;
    for (size_t i = 0; i < actual.size(); i += 32)
      worst = std::max(worst, std::abs(actual[i] - expected[i]) / (1 + std::abs(expected[i])));
    CHECK(worst < 1e-4);
  });
}

TEST_CASE("no bit of a causal convolution depends on the future") {
  constexpr int64_t kSteps = 96, kNow = 41, kChannels = 64;
  // PyTorch pads both ends, and a slice then drops the last outputs.
  const int64_t high = GENERATE(0, 4);
  const Constant first = noise({1, kSteps, kChannels});
  const Constant second =
      changed(first, [](int64_t i, double x) { return i / kChannels < kNow ? x : -x; });
  for (const std::string& level : runnableLevels()) {
    Compiled compiled(
        [&](Graph& graph) {
          const Value x = input(graph, {1, kSteps, kChannels});
          const Value filters = constant(graph, noise({5, kChannels, kChannels}));
          output(conv(x, filters, {.low = {4}, .high = {high}}));
        },
        generatedFor(level));
    const auto pastOf = [&](const Constant& signal) {
      return compiled.run({signal})[0].sliced({0, 0, 0}, {1, 1, 1}, {1, kNow, kChannels}).toBytes();
    };
    const bool isSame = pastOf(first) == pastOf(second);
    CHECK(isSame);
  }
}

}  // namespace
}  // namespace partita::test
