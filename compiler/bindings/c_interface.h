// The symbols that a C program sees of a model.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "llvm/IR/Module.h"

namespace gradc {

/// Gives the core's functions the model's prefix, and adds a typed function for each entry point.
void exportCInterface(mlir::ModuleOp graph, llvm::Module &code);

} // namespace gradc
