#include "compiler/frontends/tflite/named_options.h"

#include <flatbuffers/flexbuffers.h>

#include "compiler/ir/operand_checks.h"

namespace partita::tflite {
namespace {

flexbuffers::Map mapOf(const std::vector<uint8_t>& bytes) {
  return flexbuffers::GetRoot(bytes).AsMap();
}

}  // namespace

NamedOptions::NamedOptions(std::span<const std::byte> bytes, std::string field)
    : bytes_(reinterpret_cast<const uint8_t*>(bytes.data()),
             reinterpret_cast<const uint8_t*>(bytes.data()) + bytes.size()),
      field_(std::move(field)) {
  std::vector<uint8_t> visited;
  if (bytes_.size() >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      !flexbuffers::VerifyBuffer(bytes_.data(), bytes_.size(), &visited)) {
    malformed("its field {} is damaged", field_);
  }
}

bool NamedOptions::has(const char* key) {
  read_.insert(key);
  return !mapOf(bytes_)[key].IsNull();
}

bool NamedOptions::flag(const char* key) { return has(key) && mapOf(bytes_)[key].AsBool(); }

int64_t NamedOptions::integer(const char* key) {
  real(key);
  return mapOf(bytes_)[key].AsInt32();
}

float NamedOptions::real(const char* key) {
  if (!has(key) || !mapOf(bytes_)[key].IsNumeric()) {
    malformed("the number {} is missing from its {}", key, field_);
  }
  return mapOf(bytes_)[key].AsFloat();
}

std::string NamedOptions::text(const char* key) {
  if (!has(key) || !mapOf(bytes_)[key].IsString()) {
    malformed("the text {} is missing from its {}", key, field_);
  }
  return mapOf(bytes_)[key].AsString().str();
}

void NamedOptions::refuseUnread() const {
  const flexbuffers::TypedVector keys = mapOf(bytes_).Keys();
  for (size_t i = 0; i < keys.size(); ++i) {
    const std::string key = keys[i].AsKey();
    // TensorFlow's notes to its own converter start so, such as _output_quantized.
    if (read_.contains(key) || key.starts_with('_')) continue;
    fail(ErrorCode::kUnsupported, "Partita does not support {:?} in its {}", key, field_);
  }
}

}  // namespace partita::tflite
