// Executables and plugins, kept from one command to the next.
#pragma once

#include "compiler/compile.h"

namespace gradc {

/// The path of the executable or plugin for `graph`, which is compiled only if the user's cache lacks it or
/// has it damaged. `source` is the file that `options.rebuild` reads.
std::string compileCached(mlir::ModuleOp graph, Emit emit, const CompileOptions &options, const std::string &source);

} // namespace gradc
