// The report as tables of text.
#pragma once

#include "compiler/inspect/report.h"

namespace gradc {

/// It lists the kernels of only one entry point.
std::string summaryOf(const Report &report, llvm::StringRef entry);

} // namespace gradc
