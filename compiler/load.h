// Chooses the front end for a file.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <map>

namespace gradc {

/// Reads a graph file, or a stage that `inspect` has dumped. `dims` replaces named sizes. Throws UserError.
mlir::OwningOpRef<mlir::ModuleOp> loadGraph(mlir::MLIRContext &context, const std::string &path,
                                            const std::map<std::string, int64_t> &dims = {});

/// Drops every entry point but `name`, or but the first, so that only it is compiled. If there is none such, all stay.
void keepOnlyEntry(mlir::ModuleOp graph, const std::optional<std::string> &name);

} // namespace gradc
