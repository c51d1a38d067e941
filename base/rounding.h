// For sizes: the first argument is not negative, and the second is positive.
#pragma once

#include <concepts>

namespace partita {

template <std::integral Size>
constexpr Size divideUp(Size size, std::integral auto divisor) {
  return (size + static_cast<Size>(divisor) - 1) / static_cast<Size>(divisor);
}

template <std::integral Size>
constexpr Size roundUp(Size size, std::integral auto multiple) {
  return divideUp(size, multiple) * static_cast<Size>(multiple);
}

}  // namespace partita
