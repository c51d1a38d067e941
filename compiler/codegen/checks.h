// The `check` primitive inside a kernel. base/failed_check.h describes the record that it writes.
#pragma once

#include "compiler/codegen/kernel_builder.h"

namespace partita {

// Tests each lane of x, which must hold real elements of the check's operand.
void emitCheck(KernelBuilder& builder, Op check, Expr x);

}  // namespace partita
