// Writes files so that a failure or a power cut leaves the older file or the new one, whole. Every
// output goes through here, and is checked against the thread's FileLedger.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"

namespace partita {

// The system refused a write.
class WriteError : public Error {
 public:
  WriteError(const std::string& path, int cause);
  // An errno value.
  int cause() const { return cause_; }

 private:
  int cause_;
};

// A file that takes its name only once it is whole. Unless committed it leaves nothing behind. It
// takes the older file's permissions. A symbolic link stays, and the file behind it is replaced.
class ReplacingFile {
 public:
  explicit ReplacingFile(std::string path);
  ReplacingFile(const ReplacingFile&) = delete;
  ReplacingFile& operator=(const ReplacingFile&) = delete;
  ~ReplacingFile();

  void writeAt(int64_t offset, std::span<const std::byte> bytes);
  // Gives up the descriptor early, so that any number of files can wait to be committed.
  void endWriting();
  void commit();

 private:
  std::string path_, target_, temporary_;
  int descriptor_ = -1;
};

// Replaces a file, or writes to a pipe or a terminal.
void writeFile(const std::string& path, std::string_view bytes);
// Throws what writing would for a folder, or for a place that is missing or forbidden.
void requireWritable(const std::string& path);

}  // namespace partita
