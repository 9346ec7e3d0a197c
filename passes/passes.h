// The passes that pipeline.cpp lists. Each file's header says what its pass expects and what it leaves. A pass refuses
// bad input by throwing UserError.
#pragma once

#include "ir/kernel/dialect.h"
#include "passes/pipeline.h"

namespace gradc {

using PassFunction = void(mlir::ModuleOp module, const PassOptions &options);

PassFunction freeRows, freezeWeights, dropValidation, buildCasadiEntries;
PassFunction differentiate, addNanChecks, accumulateValidation, addRankEntries;
PassFunction useWinograd, decompose, simplify, hoistConstants, copyLoopWeights, useFlashAttention, splitK;
PassFunction rematerialize, formKernels, chooseLayouts, planMemory, scheduleKernels;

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
