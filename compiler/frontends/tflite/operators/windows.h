// What convolutions and pools share: TFLite's two kinds of padding, and MediaPipe's options.
#pragma once

#include <array>
#include <cstring>

#include "compiler/frontends/composites/windows.h"
#include "compiler/frontends/tflite/node.h"

namespace partita::tflite {

inline Window padded(const Window& window, schema::Padding padding, const Shape& input,
                     const Ints& kernel) {
  if (std::ranges::min(window.strides) < 1) malformed("its strides must be positive");
  if (padding == schema::Padding::SAME) return withSamePadding(window, input, kernel);
  if (padding != schema::Padding::VALID) malformed("there is no padding {}", int(padding));
  return {window.strides, window.dilations, Shape(kernel.size(), 0), Shape(kernel.size(), 0)};
}

// MediaPipe stores the interpreter's C structure: a list of int32 that starts with the padding.
template <size_t kCount>
std::array<int32_t, kCount> mediaPipeOptions(const Node& node) {
  const std::span<const std::byte> bytes = node.importer().file().customOptions(node.source());
  std::array<int32_t, kCount> fields{};
  if (bytes.size() < sizeof fields) malformed("its options have only {} bytes", bytes.size());
  std::memcpy(fields.data(), bytes.data(), sizeof fields);
  for (size_t at = sizeof fields; at < bytes.size(); ++at) {
    // A pool's structure ends in room for the amounts of padding, which its kernel overwrites.
    const size_t field = at / sizeof(int32_t);
    if (bytes[at] == std::byte{0} || (field >= 6 && field < 10)) continue;
    fail(ErrorCode::kUnsupported, "Partita does not support field {} of its custom_options", field);
  }
  return fields;
}

inline schema::Padding mediaPipePadding(int32_t number) {
  if (number != 1 && number != 2) malformed("there is no padding {}", number);
  return number == 1 ? schema::Padding::SAME : schema::Padding::VALID;
}

}  // namespace partita::tflite
