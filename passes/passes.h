// The passes behind the stages. Each file's header says what it expects and what it leaves.
#pragma once

#include "ir/dialect/dialect.h"
#include "passes/pipeline.h"

namespace gradc {

mlir::LogicalResult differentiate(mlir::ModuleOp module, const PassOptions &options);
mlir::LogicalResult useWinograd(mlir::ModuleOp module, const PassOptions &options);
mlir::LogicalResult decompose(mlir::ModuleOp module, const PassOptions &options);
mlir::LogicalResult simplify(mlir::ModuleOp module, const PassOptions &options);
mlir::LogicalResult prepareWeights(mlir::ModuleOp module, const PassOptions &options);
mlir::LogicalResult copyInvariants(mlir::ModuleOp module, const PassOptions &options);
mlir::LogicalResult tileAttention(mlir::ModuleOp module, const PassOptions &options);
mlir::LogicalResult splitSums(mlir::ModuleOp module, const PassOptions &options);
mlir::LogicalResult fuse(mlir::ModuleOp module, const PassOptions &options);
mlir::LogicalResult chooseLayouts(mlir::ModuleOp module, const PassOptions &options);
mlir::LogicalResult planMemory(mlir::ModuleOp module, const PassOptions &options);

/// Offers `rewrite` each op under `top` in order, in a Scope before that op, and then the ops that it built. If it
/// returns a tensor, that replaces the op's result.
void rewriteOps(mlir::Operation *top, llvm::function_ref<Tensor(mlir::Operation *)> rewrite);

/// A concatenation, as inserts into fresh memory.
Tensor inserted(mlir::ValueRange pieces, int64_t dim, mlir::RankedTensorType type);

/// A copy of `op` in the current scope.
Tensor withOperands(mlir::Operation *op, llvm::ArrayRef<Tensor> operands, Dims shape);
/// Takes the views that make `value` again in the current scope. Inside a loop they cost nothing.
Tensor redoViews(Tensor value);

void eraseDeadOps(mlir::Operation *top);

} // namespace gradc
