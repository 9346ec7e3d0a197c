// Building and trimming counted loops.
#pragma once

#include "ir/graph/dialect.h"

namespace gradc {

/// Given the carried values and a slice of each sequence, builds the next carried values and then the step's outputs.
using LoopBody = llvm::function_ref<llvm::SmallVector<Tensor>(llvm::ArrayRef<Tensor>, llvm::ArrayRef<Tensor>)>;

/// A loop in the current scope. The values from outside that `body` uses become its invariants.
LoopOp buildLoop(int64_t count, bool reverse, llvm::ArrayRef<Tensor> starts, llvm::ArrayRef<Tensor> sequences,
                 LoopBody body);

/// Replaces `loop` with one that also stacks `outputs`, which are values of its body.
LoopOp addOutputs(LoopOp loop, mlir::ValueRange outputs);

/// Erases the ops of `block` whose results nothing needs, and such outputs, carried values and operands of its loops.
void trimLoops(mlir::Block &block);

} // namespace gradc
