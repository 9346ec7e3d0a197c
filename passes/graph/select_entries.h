// Dropping the entry points that a command will not call, so that they are not compiled.
#pragma once

#include "mlir/IR/BuiltinOps.h"

#include <optional>

namespace gradc {

/// Refuses a graph without an entry point for inference, or one of a later stage, for `user`. Throws UserError.
void requireForward(mlir::ModuleOp graph, llvm::StringRef user);

/// Keeps only the entry point that the user calls `name`, or else the first. If there is none such, all stay.
void keepOnlyEntry(mlir::ModuleOp graph, const std::optional<std::string> &name);
/// Keeps those that an executable's `train` calls. If the graph cannot train, all stay.
void keepForTraining(mlir::ModuleOp graph, bool distributed);

} // namespace gradc
