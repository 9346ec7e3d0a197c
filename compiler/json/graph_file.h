// The JSON front end.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <map>
#include <string>

namespace gradc {

/// The module of the graph file at `path`, with `dims` in place of the sizes that it gives them. Throws UserError.
mlir::OwningOpRef<mlir::ModuleOp> readGraphFile(mlir::MLIRContext &context, llvm::StringRef path,
                                                const std::map<std::string, int64_t> &dims);

} // namespace gradc
