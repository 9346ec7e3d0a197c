// Chooses the front end for a file.
#pragma once

#include "compiler/onnx/onnx_file.h"

namespace gradc {

/// Reads a graph file, an ONNX file, or a dump from `inspect`. `dims` replaces named sizes. Throws UserError.
mlir::OwningOpRef<mlir::ModuleOp> loadGraph(mlir::MLIRContext &context, const std::string &path,
                                            const std::map<std::string, int64_t> &dims = {},
                                            const TrainingOptions &training = {});

/// Refuses a dump of a later stage for `user`, such as an option.
void requireFirstStage(mlir::ModuleOp graph, llvm::StringRef user);
/// The same, and also a graph without `forward`.
void requireForward(mlir::ModuleOp graph, llvm::StringRef user);

/// Drops every entry point but `name`, or but the first, so that only it is compiled. If there is none such, all stay.
void keepOnlyEntry(mlir::ModuleOp graph, const std::optional<std::string> &name);

} // namespace gradc
