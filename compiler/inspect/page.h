// One entry point as a web page that needs nothing else. What draws it is in page/.
#pragma once

#include "compiler/compile.h"
#include "compiler/inspect/outline.h"

#include "llvm/Support/JSON.h"

namespace gradc {

/// `graph` has only one entry point, and is changed on the way. `profile` is what `bench --profile --json`
/// printed, or null. Throws UserError.
std::string pageOf(mlir::ModuleOp graph, const Outline &outline, CompileOptions options, llvm::json::Value profile);

} // namespace gradc
