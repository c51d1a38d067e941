#include "test/backends/cpu_acc/every_level.h"
#include "test/support/attention_forms.h"

namespace partita::test {
namespace {

TEST_CASE("attention hides keys from one query, from many, and across chunks of keys") {
  const Hiding hiding =
      GENERATE(Hiding::kCausal, Hiding::kWindowAndLengths, Hiding::kMask, Hiding::kFill);
  CAPTURE(hiding);
  std::vector<std::vector<Constant>> runs;
  for (const auto& [queries, keys] :
       {std::pair(1, 50), {3, 0}, {9, 0}, {20, 7}, {101, 101}, {40, 590}, {70, 1100}})
    runs.push_back(AttentionCase{hiding, queries, keys, 20}.inputs());
  checkEveryLevel(AttentionCase{.hiding = hiding, .depth = 20, .isDynamic = true}, runs);
}

TEST_CASE("attention hides keys at fixed sizes") {
  const AttentionCase fixed = GENERATE(AttentionCase{Hiding::kCausal, 75, 75, 16},
                                       AttentionCase{Hiding::kWindowAndLengths, 2, 40, 8});
  checkEveryLevel(fixed, {fixed.inputs()});
}

}  // namespace
}  // namespace partita::test
