#include "compiler/ir/namesakes.h"

#include <fmt/format.h>

#include <algorithm>

namespace partita {
namespace {

constexpr char kMark = '~';

Dim withHintsApplied(const Dim& dim) {
  return dim.substitute([](const Symbol& symbol) -> std::optional<Dim> {
    const std::string declared = withDeclaredNames(symbol.name);
    if (declared == symbol.name || symbol.name[declared.size() + 1] == kMark) return std::nullopt;
    return Dim(Symbol{declared, symbol.bounds, symbol.typical});
  });
}

}  // namespace

std::string namesake(const std::string& name, int occurrence, bool isHinted) {
  if (occurrence == 0) return name;
  return fmt::format("{}{}{}", name, std::string(isHinted ? 1 : 2, kMark), occurrence);
}

std::string withDeclaredNames(std::string text) {
  for (size_t start = text.find(kMark); start != std::string::npos;) {
    const size_t digits = std::min(text.find_first_not_of(kMark, start), text.size());
    const size_t end = std::min(text.find_first_not_of("0123456789", digits), text.size());
    const bool isMark = end > digits;
    if (isMark) text.erase(start, end - start);
    start = text.find(kMark, isMark ? start : end);
  }
  return text;
}

bool areEqualByHints(const Dim& a, const Dim& b) {
  return a != b && !a.isStatic() && !b.isStatic() && withHintsApplied(a) == withHintsApplied(b);
}

const Dim& preferredOf(const Dim& a, const Dim& b) {
  const std::string first = a.str(), second = b.str();
  return std::pair(first.size(), first) <= std::pair(second.size(), second) ? a : b;
}

}  // namespace partita
