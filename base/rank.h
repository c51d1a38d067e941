#pragma once

namespace partita {

// The runtime keeps shapes without allocating. When compiling, Limit::kRank applies below this.
inline constexpr int kMaxRank = 32;

}  // namespace partita
