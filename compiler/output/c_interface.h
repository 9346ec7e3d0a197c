// What a C program sees of a model: its symbols, and the header that declares them.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "llvm/IR/Module.h"

namespace gradc {

/// The model's name, as a C identifier.
std::string symbolPrefix(mlir::ModuleOp graph);

/// Gives the core's functions the model's prefix, and adds a typed function for each entry point.
void exportCInterface(mlir::ModuleOp graph, llvm::Module &code);

/// Where the header goes for the library at `library`. Refuses to replace a file that gradc did not write.
std::string headerPath(mlir::ModuleOp graph, llvm::StringRef library);
std::string headerText(mlir::ModuleOp graph, bool gpu);

} // namespace gradc
