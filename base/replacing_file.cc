#include "base/replacing_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "base/file_ledger.h"
#include "base/standard_streams.h"

namespace partita {
namespace {

std::string folderWithSlash(const std::string& absolute) {
  return absolute.substr(0, absolute.rfind('/') + 1);
}

// Some file systems cannot sync at all.
bool synced(int descriptor) {
  return fsync(descriptor) == 0 || errno == EINVAL || errno == ENOTSUP;
}

// Makes a rename last. The new file is in place by now, so a failure here is no error.
void syncFolder(const std::string& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

bool isStream(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

}  // namespace

WriteError::WriteError(const std::string& path, int cause)
    : Error(cause == ENOSPC || cause == EDQUOT || cause == EFBIG ? ErrorCode::kResourceExhausted
                                                                 : ErrorCode::kInvalidArgument,
            fmt::format("cannot write {}: {}", path, std::strerror(cause))),
      cause_(cause) {}

ReplacingFile::ReplacingFile(std::string path)
    : path_(std::move(path)), target_(resolvedPath(path_)) {
  struct stat older{};
  const bool replaces = stat(path_.c_str(), &older) == 0;
  if (!replaces && (errno != ENOENT || path_.empty() || path_.ends_with('/')))
    throw WriteError(path_, errno);
  if (replaces && !S_ISREG(older.st_mode)) {
    fail(ErrorCode::kInvalidArgument, "cannot write {}: it is not a regular file", path_);
  }
  noteOutput(path_);
  occupyStandardDescriptors();
  static std::atomic<int> serial{0};
  do {
    temporary_ = fmt::format("{}.partita-{}-{}.tmp", folderWithSlash(target_), getpid(), ++serial);
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor_ < 0 && errno == EEXIST);
  if (descriptor_ < 0) throw WriteError(path_, errno);
  // Only a file system without permissions refuses this.
  if (replaces) fchmod(descriptor_, older.st_mode & 0777);
}

ReplacingFile::~ReplacingFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void ReplacingFile::writeAt(int64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) throw WriteError(path_, errno);
    bytes = bytes.subspan(written);
    offset += written;
  }
}

void ReplacingFile::endWriting() {
  if (descriptor_ < 0) return;
  if (!synced(descriptor_) || close(std::exchange(descriptor_, -1)) != 0) {
    throw WriteError(path_, errno);
  }
}

void ReplacingFile::commit() {
  endWriting();
  if (rename(temporary_.c_str(), target_.c_str()) != 0) throw WriteError(path_, errno);
  temporary_.clear();
  syncFolder(folderWithSlash(target_));
}

void writeFile(const std::string& path, std::string_view bytes) {
  if (isStream(path)) {
    occupyStandardDescriptors();
    const std::unique_ptr<FILE, int (*)(FILE*)> stream(std::fopen(path.c_str(), "wbe"),
                                                       std::fclose);
    if (!stream || std::fwrite(bytes.data(), 1, bytes.size(), stream.get()) != bytes.size() ||
        std::fflush(stream.get()) != 0) {
      throw WriteError(path, errno);
    }
    return;
  }
  ReplacingFile file(path);
  file.writeAt(0, std::as_bytes(std::span(bytes)));
  file.commit();
}

void requireWritable(const std::string& path) {
  if (!isStream(path)) ReplacingFile{path};
}

}  // namespace partita
