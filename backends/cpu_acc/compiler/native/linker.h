// Kernels refer only to their own constants, so a handful of relocations is all there is to link.
// The result needs no dynamic loader, which makes loading a copy and an mprotect.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace partita::cpu_acc {

// It must start at a multiple of 4 KB. Arm's references rely on that, and so does avoiding the
// Cortex-A53's erratum 843419.
struct MachineCode {
  std::vector<uint8_t> bytes;
  std::map<std::string, uint32_t> entries;
};

// Lays out an ELF object's sections and resolves the references between them.
MachineCode linkObject(std::string_view object);

}  // namespace partita::cpu_acc
