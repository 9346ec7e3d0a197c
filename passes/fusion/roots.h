// The first half of fusion: which ops are computed once, at points of their own, and which wherever they are read.
#pragma once

#include "ir/graph/dialect.h"
#include "passes/pipeline.h"

namespace gradc {

/// A block argument, state, a table of constants or fresh memory: what no kernel has to compute.
bool isGiven(mlir::Value value);

/// The roots of `block` in order, each with the number of ops that it takes to compute from other roots. Adds a
/// graph.copy wherever a tensor needs memory of its own. Without `optimize`, every op that computes is a root.
llvm::MapVector<mlir::Operation *, int64_t> chooseRoots(mlir::Block &block, const PassOptions &options);

} // namespace gradc
