// CpuRef computes with the C library in float64, so it shares nothing with the polynomials.
#include "test/backends/cpu_acc/every_level.h"

namespace partita::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Both signs of magnitudes from 1e-30 to 1e30, densest near 1, and the special values.
Constant wideRange() {
  std::vector<double> values{0, kInfinity, -kInfinity, std::nan("")};
  for (int i = -2000; i <= 2000; ++i) {
    const double magnitude = std::pow(10, 30 * std::pow(i / 2000.0, 3));
    values.insert(values.end(), {magnitude, -magnitude});
  }
  return Constant::fromReals(DType::kF32, {std::ssize(values)}, values);
}

TEST_CASE("the polynomials are good to one part in a million over the whole range") {
  const Constant x = wideRange();
  checkEveryLevel(
      [&](Graph& graph) {
        const Value value = input(graph, {x.count()});
        for (const Unary function :
             {Unary::kExp, Unary::kExpm1, Unary::kLog, Unary::kLog1p, Unary::kTanh, Unary::kSigmoid,
              Unary::kErf, Unary::kAtan, Unary::kAsin, Unary::kAcos}) {
          output(unary(function, value));
        }
      },
      {{x}}, {.absolute = 1e-38, .relative = 1e-6});
}

TEST_CASE("functions with zeros or a vanishing tail are good to 3e-7 there") {
  const Constant x = wideRange();
  checkEveryLevel(
      [&](Graph& graph) {
        const Value value = input(graph, {x.count()});
        output(unary(Unary::kSin, value));
        output(unary(Unary::kCos, value));
        output(unary(Unary::kGelu, maximum(value, -1e30)));
        output(unary(Unary::kGeluTanh, maximum(value, -1e30)));
      },
      {{x}}, {.absolute = 3e-7, .relative = 1e-6});
}

TEST_CASE("every small float converts exactly, both ways") {
  const bool saturate = GENERATE(true, false);
  const Constant x = wideRange();
  checkEveryLevel(
      [&](Graph& graph) {
        const Value value = input(graph, {x.count()});
        for (const DType element :
             {DType::kF16, DType::kBF16, DType::kF8E4M3FN, DType::kF8E4M3FNUZ, DType::kF8E5M2,
              DType::kF8E5M2FNUZ, DType::kF4E2M1, DType::kF8E8M0}) {
          output(cast(cast(value, element, saturate), DType::kF32));
        }
      },
      {{x}}, {});
}

TEST_CASE("A sum that is divided and then rounded down is divided exactly", "[division]") {
  Compiled compiled(
      [](Graph& graph) {
        output(unary(Unary::kFloor, matmul(input(graph, {8, 41}), input(graph, {41, 8})) / 41));
      },
      on({"CpuAcc"}));
  const auto ones = [](const Ints& shape) { return randomTensor(DType::kF32, shape, 1, 1, 1); };
  CHECK(mismatches(compiled.run({ones({8, 41}), ones({41, 8})}), {ones({8, 8})}) == "");
}

}  // namespace
}  // namespace partita::test
