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
  std::vector<uint8_t> reads(channels * count);  // whether a filter has a weight on a channel
  const size_t rows = values.size() / count;
  for (size_t row = 0; row < rows; ++row) {
    uint8_t* readsChannel = &reads[row % channels * count];
    bool anyTooLarge = false;
    for (size_t i = 0; i < count; ++i) {
      const float weight = values[row * count + i];
      filters[i].lowest = std::min(filters[i].lowest, weight);
      filters[i].highest = std::max(filters[i].highest, weight);
      filters[i].nonZeros += weight != 0 ? 1 : 0;
      readsChannel[i] |= weight != 0 ? 1 : 0;
      anyTooLarge |= !(std::abs(weight) <= kLargestWeight);
    }
    if (anyTooLarge) return false;
  }

  // A filter or a channel of zeros alone gives exact zeros by either method.
  const auto used = std::ranges::count_if(filters, [](const Filter& f) { return f.nonZeros > 0; });
  const size_t taps = rows / channels;
  double terms = 0;
  for (size_t channel = 0; channel < channels; ++channel) {
    const auto readers = std::ranges::count(std::span(reads).subspan(channel * count, count), 1);
    // Large values in a channel that a filter ignores would hide an outlier from the range's test.
    if (readers != 0 && readers != used) return false;
    if (readers != 0) terms += static_cast<double>(taps);
  }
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
