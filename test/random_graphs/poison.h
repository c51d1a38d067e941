// Checks that an output depends only on what its definition reads. One input of each graph gets a
// NaN, an infinity, 1e30 or a region of zeros, and the reference shows which outputs that reaches.
#pragma once

#include "test/random_graphs/generator.h"
#include "test/support/run_graph.h"

namespace partita::test {

// For an output that was rounded to that many bits.
Tolerance toleranceFor(int bits);

// Empty unless the poison moves an output that it should not reach, or an exact zero.
std::string leakOfPoison(const Generated& generated, Compiled& reference, Compiled& actual);

}  // namespace partita::test
