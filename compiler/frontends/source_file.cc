#include "compiler/frontends/source_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <string_view>

#include "base/error.h"
#include "base/file_ledger.h"
#include "base/lfs_pointer.h"

namespace partita {
namespace {

struct Descriptor {
  int number;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
};

[[noreturn]] void refuse(const std::string& path, std::string_view cause) {
  fail(ErrorCode::kInvalidFile, "{}: {}", path, cause);
}

}  // namespace

SourceFile mapSourceFile(const std::string& path) {
  noteInput(path);
  // Without O_NONBLOCK, opening a named pipe waits for a writer.
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0) refuse(path, std::strerror(errno));
  if (S_ISDIR(status.st_mode)) refuse(path, "this is a folder, not a file");
  if (!S_ISREG(status.st_mode)) refuse(path, "this is not a regular file");
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {path, {}, nullptr};

  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (start == MAP_FAILED) {
    fail(ErrorCode::kResourceExhausted, "{}: cannot map {} bytes: {}", path, size,
         std::strerror(errno));
  }
  SourceFile source{path,
                    {static_cast<const std::byte*>(start), size},
                    std::shared_ptr<void>(start, [size](void* pages) { munmap(pages, size); })};
  if (isLfsPointer(source.bytes)) refuse(path, kLfsPointerRefusal);
  return source;
}

}  // namespace partita
