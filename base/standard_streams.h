// Standard input, output and error, which may be closed or full.
#pragma once

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <string>

namespace partita {

// A new file takes the lowest free descriptor, and as number 1 or 2 would receive whatever is
// printed. This fills the closed ones, for good, with a descriptor on which writes still fail.
inline void occupyStandardDescriptors() {
  int descriptor = 0;
  while (descriptor >= 0 && descriptor <= STDERR_FILENO) {
    descriptor = open("/dev/null", O_RDONLY | O_CLOEXEC);
  }
  if (descriptor >= 0) close(descriptor);
}

// Unlike fmt::print it does not throw: a message that cannot be shown is no reason to stop.
template <class... Arguments>
void printToStandardError(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  const std::string text = fmt::format(format, std::forward<Arguments>(arguments)...);
  std::fwrite(text.data(), 1, text.size(), stderr);
}

}  // namespace partita
