// Options that are stored as a FlexBuffers map, and the record of which of them were read.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace partita::tflite {

// All but has() and flag() throw if the option is missing or of another kind.
class NamedOptions {
 public:
  // `field` is what errors call the bytes.
  NamedOptions(std::span<const std::byte> bytes, std::string field);

  bool has(const char* key);
  bool flag(const char* key);
  int64_t integer(const char* key);
  float real(const char* key);
  std::string text(const char* key);

  void refuseUnread() const;

 private:
  std::vector<uint8_t> bytes_;  // a copy, since the verifier demands alignment
  std::string field_;
  std::set<std::string> read_;
};

}  // namespace partita::tflite
