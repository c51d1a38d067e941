#include <fstream>

#include "backends/cpu_acc/compiler/native/linker.h"

namespace partita::cpu_acc {
namespace {

std::string contentOf(const char* path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::vector<uint32_t> wordsOf(const auto& bytes) {
  std::vector<uint32_t> words(bytes.size() / 4);
  std::memcpy(words.data(), bytes.data(), words.size() * 4);
  return words;
}

// In words; nothing unless the instruction there is an unconditional branch.
std::optional<int64_t> targetOf(const std::vector<uint32_t>& code, int64_t at) {
  if (code.at(at) >> 26 != 0b000101) return std::nullopt;
  return at + (static_cast<int32_t>(code[at] << 6) >> 6);
}

TEST_CASE("The linker moves to veneers the accesses that lld moves for erratum 843419") {
  const auto ours = wordsOf(linkObject(contentOf("test/arm/erratum.o")).bytes);
  const auto llds = wordsOf(contentOf("test/arm/erratum_by_lld.bin"));
  constexpr int kAtRisk = 4;
  int moved = 0;
  for (int64_t at = 0; at < std::ssize(ours) - 2 * kAtRisk; ++at) {
    CAPTURE(at);
    const auto lldsVeneer = targetOf(llds, at);
    if (!lldsVeneer) {
      if (ours[at] != llds[at]) FAIL_CHECK("the instructions differ");
      continue;
    }
    ++moved;
    const auto veneer = targetOf(ours, at);
    REQUIRE(veneer);
    CHECK(ours.at(*veneer) == llds.at(*lldsVeneer));
    CHECK(targetOf(ours, *veneer + 1) == at + 1);
  }
  CHECK(moved == kAtRisk);
}

}  // namespace
}  // namespace partita::cpu_acc
