// What each GPU kernel asks of the chip.
#pragma once

#include "codegen/llvm/descriptor.h"

namespace gradc {

/// A line for each kernel, with its grid and shared memory and, if ptxas is on the PATH, its registers and spills.
std::string kernelTable(const machine::GpuCode &code);

} // namespace gradc
