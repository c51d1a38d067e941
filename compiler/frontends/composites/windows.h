// Operators that slide a window and are not primitives. Channels come last, as for `conv`.
#pragma once

#include "compiler/ir/builder.h"

namespace partita {

// Fills in the defaults. Throws unless it is a window over that many axes.
Window completed(Window window, const Ints& kernel, size_t axes);

// The spatial dimensions of a channels-last tensor.
Shape spatialShape(Value x);

// Fills in the padding that makes the output ceil(input / stride) long. An odd unit goes at the end
// or, with `oddFirst`, at the start.
Window withSamePadding(Window window, const Shape& input, const Ints& kernel,
                       bool oddFirst = false);

// Divides by the number of elements under the window that are in x or in the `counted` part of the
// padding. Empty lists count none of it.
Value averagePool(Value x, const Ints& kernel, const Window& window, const Shape& countedLow = {},
                  const Shape& countedHigh = {});

// result[i * stride + k * dilation - window.low] += x[i] * weights[k], with weights laid out as for
// conv: kernel... x C/groups x M. `size` is the result's spatial shape; window.high is not read.
Value convTranspose(Value x, Value weights, const Window& window, const Shape& size,
                    int64_t groups = 1);

// The elements under each window: N x output... x product(kernel) x C. Padding reads as `fill`.
Value windowElements(Value x, const Ints& kernel, const Window& window, Value fill = {});

}  // namespace partita
