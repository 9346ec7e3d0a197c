// How long the tensors between kernels need their memory. The planner and its verifier both go by this.
#pragma once

#include "ir/kernel/storage.h"

namespace gradc {

class Liveness {
public:
  explicit Liveness(mlir::Block &block);

  /// Whether `result` needs a place in the arena.
  bool needsPlace(mlir::OpResult result) const;
  /// The owners of memory in this block that nothing needs after `op`.
  llvm::SetVector<mlir::Value> dyingAt(mlir::Operation *op) const;

private:
  llvm::DenseMap<mlir::Value, mlir::Operation *> lastUse;
};

/// Whether a kernel's `result` can take the place of `owner`, which dies there.
bool canOverwrite(mlir::SymbolTable &symbols, mlir::OpResult result, mlir::Value owner);

/// The state that each model needs for itself: what is random, and what inference writes.
llvm::DenseSet<llvm::StringRef> ownState(mlir::ModuleOp graph);

} // namespace gradc
