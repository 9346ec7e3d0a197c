// The file beside a program that holds its weights, where they are not embedded.
#pragma once

#include "compiler/driver/files.h"

#include "mlir/IR/BuiltinOps.h"

namespace gradc {

/// libiris.weights.safetensors for libiris.a. If `output` is a link, it is in the folder where the program really is.
std::string weightsPath(const std::string &output);
/// Only what `writeWeights` wrote.
formats::FileKind weightsKind();
void writeWeights(mlir::ModuleOp graph, OutputFile &file);

} // namespace gradc
