// Chooses the front end for a file.
#pragma once

#include "compiler/onnx/onnx_file.h"

namespace gradc {

/// Reads a graph file, an ONNX file, or a dump from `inspect`. `dims` replaces named sizes. Throws UserError.
mlir::OwningOpRef<mlir::ModuleOp> loadGraph(mlir::MLIRContext &context, const std::string &path,
                                            const std::map<std::string, int64_t> &dims = {},
                                            const TrainingOptions &training = {});

/// Drops every entry point but `name`, or but the first, so that only it is compiled. If there is none such, all stay.
void keepOnlyEntry(mlir::ModuleOp graph, const std::optional<std::string> &name);

} // namespace gradc
