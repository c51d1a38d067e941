// Lets another thread end a long job, such as a compile or a training step.
#pragma once

#include <atomic>

#include "base/error.h"

namespace partita {

// Null, or the flag that ends the calling thread's job once it is set.
inline thread_local const std::atomic<bool>* cancelFlag = nullptr;

inline void stopIfCancelled() {
  if (cancelFlag != nullptr && cancelFlag->load(std::memory_order_relaxed)) {
    fail(ErrorCode::kCancelled, "the call was cancelled");
  }
}

}  // namespace partita
