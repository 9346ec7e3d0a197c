// Makes the entry points of runtime/training.h. Both functions expect the stage `autodiff` to be the last that has run.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace gradc::training {

/// `validate` comes here as the scores of one batch, and leaves as those of all batches so far: each total over the
/// rows is over all that count, and each sum is then scaled to the length of a batch. Where rows depend on one another,
/// it gives the mean of the batches' scores instead, and has a check that refuses part of a batch.
void accumulateValidation(mlir::ModuleOp module);

/// On the module, "mean" or "sum" if the user has chosen how the ranks' losses are joined.
constexpr llvm::StringLiteral rankLossAttribute = "graph.rank_loss";

/// The same graph after `autodiff` with another size for one dim, or null if it cannot be had.
using Rebuild = llvm::function_ref<mlir::OwningOpRef<mlir::ModuleOp>(llvm::StringRef dim, int64_t size)>;

/// Adds `rank_gradients` and `rank_apply`. Throws UserError for a model whose ranks would drift apart, or would not
/// take the step of one process.
void addRankEntries(mlir::ModuleOp module, Rebuild rebuild);

} // namespace gradc::training
