#include "backends/cpu_ref/kernels/arithmetic.h"
#include "backends/cpu_ref/kernels/elements.h"
#include "backends/cpu_ref/kernels/kernels.h"

namespace partita::cpu_ref {
namespace {

// A place in a window. Both count in row-major order.
struct Tap {
  int64_t kernelPosition;
  std::optional<int64_t> inputPixel;  // nothing on padding
};

// The input pixel under one place in the window of the output pixel `at`; nothing on padding.
std::optional<int64_t> pixelUnder(const Ints& at, const Ints& place, const Window& window,
                                  const Tensor& x) {
  int64_t pixel = at[0];
  for (size_t axis = 0; axis < place.size(); ++axis) {
    const int64_t position = at[axis + 1] * window.strides[axis] +
                             place[axis] * window.dilations[axis] - window.low[axis];
    if (position < 0 || position >= x.shape[axis + 1]) return std::nullopt;
    pixel = pixel * x.shape[axis + 1] + position;
  }
  return pixel;
}

// Writes each output pixel: its channels start at `initial`, and accumulate(tap, channels) is
// called for each tap of its window.
template <class Wide, class Accumulate>
void slideWindow(const Tensor& x, const Ints& kernel, const Window& window, Wide initial,
                 const Tensor& out, const Accumulate& accumulate) {
  const auto pixels = std::span(out.shape).first(out.rank() - 1);
  const int64_t places = countOf(kernel);
  Ints at(pixels.size(), 0);
  Ints place(kernel.size(), 0);
  std::vector<Wide> channels;
  for (Writer<Wide> writer(out); !writer.full(); nextPosition(at, pixels)) {
    channels.assign(out.dim(-1), initial);
    for (int64_t i = 0; i < places; ++i, nextPosition(place, kernel)) {
      accumulate(Tap{i, pixelUnder(at, place, window, x)}, channels.data());
    }
    for (const Wide value : channels) writer.put(value);
  }
}

template <class Wide>
void convolve(const Tensor& x, const Tensor& weights, const Window& window, int64_t groups,
              const Tensor& out) {
  const Ints kernel(weights.shape.begin(), weights.shape.end() - 2);
  const int64_t inputsPerGroup = weights.dim(-2);
  const int64_t outputs = weights.dim(-1);
  const int64_t outputsPerGroup = outputs / groups;
  const std::vector<Wide> image = load<Wide>(x);
  const std::vector<Wide> filter = load<Wide>(weights);
  const std::vector<Wide> padding(x.dim(-1));
  slideWindow<Wide>(x, kernel, window, 0, out, [&](Tap tap, Wide* sums) {
    const Wide* pixel =
        tap.inputPixel ? image.data() + *tap.inputPixel * x.dim(-1) : padding.data();
    for (int64_t c = 0; c < inputsPerGroup; ++c) {
      const Wide* row = filter.data() + (tap.kernelPosition * inputsPerGroup + c) * outputs;
      for (int64_t group = 0; group < groups; ++group) {
        const Wide value = pixel[group * inputsPerGroup + c];
        const int64_t first = group * outputsPerGroup;
        for (int64_t m = first; m < first + outputsPerGroup; ++m) sums[m] += value * row[m];
      }
    }
  });
}

}  // namespace

void conv(const Tensor& x, const Tensor& weights, const Window& window, int64_t groups,
          const Tensor& out) {
  // Sums of products wrap alike whatever the sign.
  (isFloat(x.element) ? convolve<double> : convolve<uint64_t>)(x, weights, window, groups, out);
}

void pool(Combiner combiner, const Tensor& x, const Ints& kernel, const Window& window,
          const Tensor& out) {
  const int64_t channels = x.dim(-1);
  withWideType(x.element, [&]<class Wide>() {
    const auto combine = functionOf<Wide>(combiner, x.element);
    const std::vector<Wide> image = load<Wide>(x);
    slideWindow(x, kernel, window, identityOf<Wide>(combiner, x.element), out,
                [&](Tap tap, Wide* totals) {
                  if (!tap.inputPixel) return;
                  const Wide* pixel = image.data() + *tap.inputPixel * channels;
                  for (int64_t c = 0; c < channels; ++c) totals[c] = combine(totals[c], pixel[c]);
                });
  });
}

}  // namespace partita::cpu_ref
