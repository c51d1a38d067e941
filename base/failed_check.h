// How a failed `check` primitive reaches the user. Generated kernels cannot stop a run, so they
// write the first failure to a record, which the runtime reads. A worker has one record in each
// memory space, made of int64 words:
//
//   | first | element, bound | element, bound | ...
//             check 0          check 1
//
// `first` is 0, or 1 + the number of the check that failed. Each check has words of its own, so
// threads that fail at once cannot pair one check's message with another's element.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

namespace partita {

inline constexpr int64_t kFirstFailureWord = 0;
inline constexpr int64_t kWordsBeforeChecks = 1;
inline constexpr int64_t kWordsPerCheck = 2;

// `node` is empty if the check has none. The message's first "{}" stands for the element, and its
// second for the bound.
[[noreturn]] inline void failCheck(std::string_view node, std::string message, int64_t element,
                                   int64_t bound) {
  for (const int64_t number : {element, bound}) {
    const size_t gap = message.find("{}");
    if (gap != std::string::npos) message.replace(gap, 2, std::to_string(number));
  }
  const Error error(ErrorCode::kInvalidArgument, message);
  throw node.empty() ? error : error.within(fmt::format("node '{}'", node));
}

}  // namespace partita
