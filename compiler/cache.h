// Executables kept from one command to the next.
#pragma once

#include "compiler/compile.h"

namespace gradc {

/// The path of the executable for `graph`, which is compiled only if the user's cache lacks it.
std::string cachedExecutable(mlir::ModuleOp graph, const CompileOptions &options);

} // namespace gradc
