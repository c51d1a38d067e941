// Which float filters may go through Winograd's method. Its rounding error is in proportion to a
// whole filter and a whole patch, so it must be kept from filters whose direct sums promise more.
#pragma once

#include <vector>

#include "compiler/ir/constant.h"

namespace partita::cpu_acc {

// `weights` is kernel... x channels x filters. False if any filter has one sign (its sums of
// positive terms must not turn negative), holds whole numbers or short binary fractions (its sums
// are exact), or has many zeros or a channel of them (what lies under them must not reach the
// result). Trained filters are none of these.
bool looksLearned(const Constant& weights);

// The norm of each input channel's weights, which says how much that channel counts in the sums.
std::vector<float> channelNorms(const Constant& weights);

}  // namespace partita::cpu_acc
