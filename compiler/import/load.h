// Chooses the front end for a file.
#pragma once

#include "compiler/import/onnx/onnx_file.h"

namespace gradc {

/// Reads a graph file, an ONNX file, or a dump from `inspect`. `dims` replaces named sizes. Throws UserError.
mlir::OwningOpRef<mlir::ModuleOp> loadGraph(mlir::MLIRContext &context, const std::string &path,
                                            const std::map<std::string, int64_t> &dims = {},
                                            const TrainingOptions &training = {});

} // namespace gradc
