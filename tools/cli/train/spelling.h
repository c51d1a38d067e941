// Compares names that people typed, which may be spelled in several ways.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace partita::cli {

// Without spaces around it.
std::string trimmed(std::string_view text);
// In Unicode's form NFC, so that what looks the same is equal. Nothing unless it is UTF-8.
std::optional<std::string> composed(const std::string& text);
// Also without letter case, width or invisible characters. What is not UTF-8 stays as it is.
std::string folded(const std::string& text);

}  // namespace partita::cli
