#include "backends/cpu_acc/compiler/native/linker.h"

#include <elf.h>

#include "base/error.h"
#include "base/rounding.h"

namespace partita::cpu_acc {
namespace {

template <class Entry>
std::vector<Entry> tableAt(std::string_view object, size_t offset, size_t bytes) {
  std::vector<Entry> entries(bytes / sizeof(Entry));
  std::memcpy(entries.data(), object.data() + offset, bytes);
  return entries;
}

// The bits to add to the word at `place`, for it to refer to `target`.
uint32_t referenceBits(uint32_t kind, int64_t place, int64_t target) {
  const auto lowBits = [&](int scale) {
    return static_cast<uint32_t>((target & 0xfff) >> scale << 10);
  };
  switch (kind) {
    case R_X86_64_PC32: return static_cast<uint32_t>(target - place);
    case R_AARCH64_ADR_PREL_PG_HI21: {
      const auto pages = static_cast<uint32_t>((target >> 12) - (place >> 12));
      return (pages & 3) << 29 | (pages >> 2 & 0x7ffff) << 5;
    }
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC: return lowBits(0);
    case R_AARCH64_LDST16_ABS_LO12_NC: return lowBits(1);
    case R_AARCH64_LDST32_ABS_LO12_NC: return lowBits(2);
    case R_AARCH64_LDST64_ABS_LO12_NC: return lowBits(3);
    case R_AARCH64_LDST128_ABS_LO12_NC: return lowBits(4);
    default: fail(ErrorCode::kInternal, "a generated kernel has a relocation of type {}", kind);
  }
}

uint32_t wordAt(const std::vector<uint8_t>& bytes, int64_t place) {
  uint32_t word = 0;
  std::memcpy(&word, &bytes[place], sizeof word);
  return word;
}

void setWord(std::vector<uint8_t>& bytes, int64_t place, uint32_t word) {
  std::memcpy(&bytes[place], &word, sizeof word);
}

// Erratum 843419: a Cortex-A53 may compute a wrong address in the last of these instructions.
//
//   adrp xN, page                in one of the last two words of a 4 KB page
//   any load or store
//   (one more instruction)
//   a load or store at [xN, #unsigned offset]
//
// Returns the place of that last one. Arm's notice has further conditions, but moving an
// instruction needlessly does no harm.
std::optional<int64_t> accessAtRisk(const std::vector<uint8_t>& bytes, int64_t adrp) {
  const auto matches = [&](int64_t place, uint32_t mask, uint32_t bits) {
    return place + 4 <= std::ssize(bytes) && (wordAt(bytes, place) & mask) == bits;
  };
  const bool precedesLoadOrStore = matches(adrp + 4, 0x0a000000, 0x08000000);
  if ((adrp & 0xfff) < 0xff8 || !precedesLoadOrStore) return std::nullopt;
  const uint32_t base = wordAt(bytes, adrp) & 31;
  for (const int64_t place : {adrp + 8, adrp + 12}) {
    if (matches(place, 0x3b0003e0, 0x39000000 | base << 5)) return place;
  }
  return std::nullopt;
}

// Moves the instruction to the end of the code, and branches there and back.
void moveToVeneer(std::vector<uint8_t>& bytes, int64_t place) {
  const auto branch = [](int64_t distance) {
    return 0x14000000 | (static_cast<uint32_t>(distance >> 2) & 0x3ffffff);
  };
  const int64_t veneer = roundUp(std::ssize(bytes), 4);
  bytes.resize(veneer + 8);
  setWord(bytes, veneer, wordAt(bytes, place));
  setWord(bytes, veneer + 4, branch(place - veneer));
  setWord(bytes, place, branch(veneer - place));
}

}  // namespace

MachineCode linkObject(std::string_view object) {
  const Elf64_Ehdr header = tableAt<Elf64_Ehdr>(object, 0, sizeof(Elf64_Ehdr))[0];
  const auto sections =
      tableAt<Elf64_Shdr>(object, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  const Elf64_Shdr& table = *std::ranges::find(sections, SHT_SYMTAB, &Elf64_Shdr::sh_type);
  const auto symbols = tableAt<Elf64_Sym>(object, table.sh_offset, table.sh_size);
  const auto nameOf = [&](const Elf64_Sym& symbol) {
    return object.data() + sections[table.sh_link].sh_offset + symbol.st_name;
  };

  MachineCode code;
  std::map<size_t, int64_t> starts;
  for (size_t index = 0; index < sections.size(); ++index) {
    const Elf64_Shdr& section = sections[index];
    if ((section.sh_flags & SHF_ALLOC) == 0) continue;
    code.bytes.resize((code.bytes.size() + section.sh_addralign - 1) & -section.sh_addralign);
    starts[index] = std::ssize(code.bytes);
    const std::string_view content = object.substr(section.sh_offset, section.sh_size);
    code.bytes.insert(code.bytes.end(), content.begin(), content.end());
  }
  const auto addressOf = [&](const Elf64_Sym& symbol) {
    if (!starts.contains(symbol.st_shndx)) {
      fail(ErrorCode::kInternal, "a generated kernel calls {}", nameOf(symbol));
    }
    return starts[symbol.st_shndx] + static_cast<int64_t>(symbol.st_value);
  };

  std::vector<int64_t> atRisk;
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_RELA) continue;
    for (const Elf64_Rela& relocation :
         tableAt<Elf64_Rela>(object, section.sh_offset, section.sh_size)) {
      const int64_t place = starts.at(section.sh_info) + static_cast<int64_t>(relocation.r_offset);
      const int64_t target =
          addressOf(symbols[ELF64_R_SYM(relocation.r_info)]) + relocation.r_addend;
      const uint32_t kind = ELF64_R_TYPE(relocation.r_info);
      setWord(code.bytes, place, wordAt(code.bytes, place) | referenceBits(kind, place, target));
      if (kind != R_AARCH64_ADR_PREL_PG_HI21) continue;
      if (const auto access = accessAtRisk(code.bytes, place)) atRisk.push_back(*access);
    }
  }
  // They move once they are relocated.
  for (const int64_t place : atRisk) moveToVeneer(code.bytes, place);
  for (const Elf64_Sym& symbol : symbols) {
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC) code.entries[nameOf(symbol)] = addressOf(symbol);
  }
  return code;
}

}  // namespace partita::cpu_acc
