#include "backends/cpu_acc/compiler/kernels/winograd_filters.h"

namespace partita::cpu_acc {
namespace {

constexpr double kMostZeros = 0.25;
constexpr int kShortFractionBits = 8;
// Larger weights could overflow when they are transformed.
constexpr float kLargestWeight = 0x1p60F;

struct Filter {
  float lowest = 0, highest = 0;
  int32_t nonZeros = 0;
};

// The filter's weights lie `stride` apart.
bool holdsShortNumbers(std::span<const float> weights, size_t stride, float largest) {
  const double unit = std::min(1.0, std::ldexp(1.0, std::ilogb(largest) + 1 - kShortFractionBits));
  for (size_t i = 0; i < weights.size(); i += stride) {
    if (std::fmod(weights[i], unit) != 0) return false;
  }
  return true;
}

}  // namespace

bool looksLearned(const Constant& weights) {
  const std::vector<float> values = weights.toFloats();
  const auto channels = static_cast<size_t>(weights.shape().end()[-2]);
  const auto count = static_cast<size_t>(weights.shape().back());
  std::vector<Filter> filters(count);
  std::vector<bool> isRead(channels);
  const size_t rows = values.size() / count;
  for (size_t row = 0; row < rows; ++row) {
    bool anyNonZero = false, anyTooLarge = false;
    for (size_t i = 0; i < count; ++i) {
      const float weight = values[row * count + i];
      filters[i].lowest = std::min(filters[i].lowest, weight);
      filters[i].highest = std::max(filters[i].highest, weight);
      filters[i].nonZeros += weight != 0 ? 1 : 0;
      anyNonZero |= weight != 0;
      anyTooLarge |= !(std::abs(weight) <= kLargestWeight);
    }
    if (anyTooLarge) return false;
    if (anyNonZero) isRead[row % channels] = true;
  }

  // A filter or a channel of zeros alone gives exact zeros by either method.
  const size_t taps = rows / channels;
  const double terms = static_cast<double>(taps) * std::ranges::count(isRead, true);
  for (size_t i = 0; i < count; ++i) {
    const auto [lowest, highest, nonZeros] = filters[i];
    if (nonZeros == 0) continue;
    if (lowest == 0 || highest == 0 || nonZeros < (1 - kMostZeros) * terms ||
        holdsShortNumbers(std::span(values).subspan(i), count, std::max(-lowest, highest)))
      return false;
  }
  return true;
}

std::vector<float> channelNorms(const Constant& weights) {
  const std::vector<float> values = weights.toFloats();
  const auto count = static_cast<size_t>(weights.shape().back());
  std::vector<double> squares(weights.shape().end()[-2]);
  for (size_t row = 0; row < values.size() / count; ++row) {
    const auto first = values.begin() + static_cast<int64_t>(row * count);
    squares[row % squares.size()] +=
        std::transform_reduce(first, first + static_cast<int64_t>(count), 0.0, std::plus(),
                              [](double weight) { return weight * weight; });
  }
  std::vector<float> norms;
  for (const double sum : squares) norms.push_back(static_cast<float>(std::sqrt(sum)));
  return norms;
}

}  // namespace partita::cpu_acc
