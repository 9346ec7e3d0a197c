// A contraction lays out its weights and its result for its own sake, and any other kernel follows the largest tensor
// that it touches. That alone keeps images channels last.
#pragma once

#include "ir/kernel/dialect.h"
#include "passes/pipeline.h"

namespace gradc {

/// Leaves the `pinned` results and the `settled` state as they are. State that it lays out becomes settled.
void layOutKernel(KernelOp kernel, mlir::SymbolTable &symbols, llvm::DenseSet<StateOp> &settled,
                  const llvm::DenseSet<mlir::Value> &pinned, const PassOptions &options);

} // namespace gradc
