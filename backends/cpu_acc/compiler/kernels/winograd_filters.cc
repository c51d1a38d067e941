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

std::optional<ChannelNorms> normsIfLearned(const Constant& weights) {
  const std::vector<float> values = weights.toFloats();
  const auto channels = static_cast<size_t>(weights.shape().end()[-2]);
  const auto count = static_cast<size_t>(weights.shape().back());
  std::vector<Filter> filters(count);
  std::vector<double> squares(channels);
  std::vector<uint8_t> reads(channels * count);  // whether a filter has a weight on a channel
  const size_t rows = values.size() / count;
  for (size_t row = 0; row < rows; ++row) {
    const std::span line = std::span(values).subspan(row * count, count);
    const double sum = std::transform_reduce(line.begin(), line.end(), 0.0, std::plus(),
                                             [](double weight) { return weight * weight; });
    if (!(std::sqrt(sum) <= kLargestWeight)) return std::nullopt;
    squares[row % channels] += sum;
    uint8_t* readsChannel = &reads[row % channels * count];
    for (size_t i = 0; i < count; ++i) {
      filters[i].lowest = std::min(filters[i].lowest, line[i]);
      filters[i].highest = std::max(filters[i].highest, line[i]);
      filters[i].nonZeros += line[i] != 0 ? 1 : 0;
      readsChannel[i] |= line[i] != 0 ? 1 : 0;
    }
  }

  // A filter or a channel of zeros alone gives exact zeros by either method.
  const auto used = std::ranges::count_if(filters, [](const Filter& f) { return f.nonZeros > 0; });
  ChannelNorms norms;
  double read = 0, ignored = 0;
  for (size_t channel = 0; channel < channels; ++channel) {
    const auto readers = std::ranges::count(std::span(reads).subspan(channel * count, count), 1);
    const bool isIgnored = readers != 0 && readers != used;
    read += readers != 0 ? 1 : 0;
    ignored += isIgnored ? 1 : 0;
    norms.all.push_back(static_cast<float>(std::sqrt(squares[channel])));
    norms.readByAll.push_back(isIgnored ? 0 : norms.all.back());
  }
  if (ignored > kMostZeros * read) return std::nullopt;
  if (ignored == 0) norms.readByAll.clear();

  const size_t taps = rows / channels;
  const double fewestNonZeros = (1 - kMostZeros) * read * static_cast<double>(taps);
  for (size_t i = 0; i < count; ++i) {
    const auto [lowest, highest, nonZeros] = filters[i];
    if (nonZeros == 0) continue;
    if (lowest == 0 || highest == 0 || nonZeros < fewestNonZeros ||
        holdsShortNumbers(std::span(values).subspan(i), count, std::max(-lowest, highest)))
      return std::nullopt;
  }
  return norms;
}

}  // namespace partita::cpu_acc
