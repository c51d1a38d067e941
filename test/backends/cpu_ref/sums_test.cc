#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_vector.hpp>
#include <cmath>
#include <limits>

#include "backends/cpu_ref/kernels/attention.h"
#include "test/backends/cpu_ref/array.h"

namespace partita::cpu_ref {
namespace {

using Catch::Matchers::Approx;
using enum DType;
constexpr double kInf = std::numeric_limits<double>::infinity();

TEST_CASE("sums are kept wider than their elements") {
  const Array out(kF32, {1});
  reduce(Combiner::kSum, floats({3}, {0x1p30, 1, -0x1p30}), out);
  CHECK(out.reals() == Reals{1});
}

TEST_CASE("an empty axis reduces to the identity") {
  const Array reals(kF32, {2, 1});
  reduce(Combiner::kMax, Array(kF32, {2, 0}), reals);
  CHECK(reals.reals() == Reals{-kInf, -kInf});
  const Array bytes(kI8, {1});
  reduce(Combiner::kMin, Array(kI8, {0}), bytes);
  CHECK(bytes.integers() == Ints{127});
  matmul(Array(kF32, {2, 0}), Array(kF32, {0, 1}), reals);
  CHECK(reals.reals() == Reals{0, 0});
}

TEST_CASE("scan runs exclusively and in reverse") {
  const Array x = longs({3, 1}, {1, 2, 3});
  const Array out(kI64, x.shape);
  scan(Combiner::kSum, x, 0, false, false, out);
  CHECK(out.integers() == Ints{1, 3, 6});
  scan(Combiner::kSum, x, 0, true, true, out);
  CHECK(out.integers() == Ints{5, 3, 0});
}

TEST_CASE("softmax and norm survive a large mean") {
  const Array x(kF64, {1, 2}, Reals{1e6, 1e6 + std::log(3)});
  const Array out(kF64, x.shape);
  softmax(x, 1, false, out);
  CHECK_THAT(out.reals(), Approx(Reals{0.25, 0.75}));
  softmax(x, 1, true, out);
  CHECK_THAT(out.reals(), Approx(Reals{std::log(0.25), std::log(0.75)}));
  norm(x, {1}, 0, true, out);
  CHECK_THAT(out.reals(), Approx(Reals{-1, 1}));
  norm(Array(kF64, {1, 2}, Reals{1, 7}), {1}, 0, false, out);
  CHECK_THAT(out.reals(), Approx(Reals{0.2, 1.4}));
}

TEST_CASE("matmul broadcasts batches on both sides") {
  const Array out(kI64, {2, 2, 1, 1});
  matmul(longs({2, 1, 1, 2}, {1, 2, 3, -4}), longs({1, 2, 2, 1}, {1, 10, 100, 1000}), out);
  CHECK(out.integers() == Ints{21, 2100, -37, -3700});
}

TEST_CASE("attention weights values by the softmax of scaled, biased scores") {
  const Array bias = floats({1, 3}, {0, 0, -kInf});
  const Array out(kF32, {1, 1});
  attention(floats({1, 2}, {2, 0}), floats({3, 2}, {0, 5, 1, 5, 9, 9}), floats({3, 1}, {4, 8, 100}),
            {{.scale = std::log(3) / 2}, &bias}, out);
  CHECK_THAT(out.reals(), Approx(Reals{7}));
}

TEST_CASE("conv strides, dilates and pads each group by itself") {
  const Array x = floats({1, 1, 4, 2}, {1, 10, 2, 20, 3, 30, 4, 40});
  const Array weights = floats({1, 2, 1, 2}, {1, 2, 100, 3});
  const Array out(kF32, {1, 1, 2, 2});
  conv(x, weights, {{1, 2}, {1, 2}, {0, 1}}, 2, out);
  CHECK(out.reals() == Reals{200, 60, 402, 160});
}

TEST_CASE("padding takes no part in a pool") {
  const Array out(kF32, {1, 1, 3, 1});
  pool(Combiner::kMax, floats({1, 1, 2, 1}, {-3, -1}), {1, 2}, {{1, 1}, {1, 1}, {0, 2}}, out);
  CHECK(out.reals() == Reals{-kInf, -3, -1});
}

}  // namespace
}  // namespace partita::cpu_ref
