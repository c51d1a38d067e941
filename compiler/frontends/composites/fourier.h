// The discrete Fourier transform of any length, in n log n time and linear memory.
#pragma once

#include <functional>

#include "compiler/ir/graph.h"

namespace partita {

struct Complex {
  Value real, imaginary;  // the latter is null for a real signal

  Complex map(const std::function<Value(Value)>& function) const {
    return {function(real), imaginary ? function(imaginary) : Value()};
  }
};

// The first `bins` values of the transform along the last axis, which is cut or padded to `length`.
// `sign` is that of the exponent: -1 forwards, and 1 for the inverse, which is not scaled.
Complex fourierTransform(const Complex& x, const Dim& length, const Dim& bins, double sign);

}  // namespace partita
