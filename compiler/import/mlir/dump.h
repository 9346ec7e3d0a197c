// A graph stage as MLIR text, which compiles again.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace gradc {

std::string writeDump(mlir::ModuleOp graph);

/// A dump goes on from its stage. One that was edited, or written by hand, starts from the first. Throws UserError.
mlir::OwningOpRef<mlir::ModuleOp> readDump(mlir::MLIRContext &context, const std::string &path);

} // namespace gradc
