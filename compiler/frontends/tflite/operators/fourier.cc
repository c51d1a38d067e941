// The Fourier transform of audio front ends, and the parts of its complex result.
#include "compiler/frontends/composites/fourier.h"

#include "compiler/frontends/tflite/operator_table.h"

namespace partita::tflite {
namespace {

Slots realTransform2d(const Node& node) {
  const Value x = node.real(0);
  requireRank("RFFT2D", x, 2);
  const Ints lengths = node.integers(1, "the lengths");
  if (lengths.size() != 2 || std::ranges::min(lengths) < 1)
    malformed("it needs two positive lengths");
  if (std::ranges::max(lengths) > Symbol::kLargest) malformed("its lengths are too large");
  const auto swapped = [](Value part) { return moveAxis(part, -1, -2); };
  const Value rows = sliceAxis(x, -2, 0, min(x.dim(-2), lengths[0]));
  Complex y = fourierTransform({rows}, lengths[1], lengths[1] / 2 + 1, -1);
  if (lengths[0] != 1 || rows.dim(-2) != 1) {
    y = fourierTransform(y.map(swapped), lengths[0], lengths[0], -1).map(swapped);
  }
  return {{y.real, y.imaginary}};
}

Slot complexInput(const Node& node) {
  const Slot z = node.slot(0);
  if (!z.imaginary) malformed("its input must be complex");
  return z;
}

Value realPart(const Node& node) { return complexInput(node).value; }

Value imaginaryPart(const Node& node) { return complexInput(node).imaginary; }

Value magnitude(const Node& node) {
  const Slot z = complexInput(node);
  return sqrt(z.value * z.value + z.imaginary * z.imaginary);
}

}  // namespace

Operators fourierOperators() {
  return {
      {"COMPLEX_ABS", magnitude},
      {"IMAG", imaginaryPart},
      {"REAL", realPart},
      {"RFFT2D", realTransform2d},
  };
}

}  // namespace partita::tflite
