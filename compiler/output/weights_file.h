// The file beside a program that holds its weights, where they are not embedded.
#pragma once

#include "compiler/output/files.h"

#include "mlir/IR/BuiltinOps.h"

namespace gradc {

/// libiris.weights.safetensors for libiris.a. Refuses to replace a file that gradc did not write.
std::string weightsPath(llvm::StringRef output);
void writeWeights(mlir::ModuleOp graph, OutputFile &file);

} // namespace gradc
