// The attention primitive's attributes, shared by the IR and CpuRef. compiler/ir/attention.h says
// how they are applied.
#pragma once

#include <cstdint>
#include <optional>

namespace partita {

// Which rows give zeros where their softmax is NaN. Artifacts store the numbers.
enum class ZeroedRows : uint8_t {
  kNone = 0,
  kBlind = 1,  // those whose keys are all hidden or score -inf
  kAnyNan = 2,
};

struct AttentionOptions {
  double scale = 1;
  std::optional<double> cap;
  // Finite.
  std::optional<double> fill;
  // The window: how many keys a query sees on each side of its own position. Causal attention has
  // `after` = 0.
  std::optional<int64_t> before, after;
  ZeroedRows zeroes = ZeroedRows::kNone;
};

}  // namespace partita
