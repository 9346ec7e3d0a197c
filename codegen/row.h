// What every target does along a kernel's inner axes, its row.
#pragma once

#include "codegen/point.h"

namespace gradc {

/// One trip along the row. There is one for each stage of reductions.
struct RowPass {
  /// Scans too.
  llvm::SmallVector<int> reductions;
  llvm::SmallVector<const Nest::Store *> stores;
  /// The nodes that those read at each step.
  llvm::SmallVector<int> needs;
};

std::vector<RowPass> passesOverRow(const Nest &nest);
llvm::SmallVector<const Nest::Store *> storesAfterRow(const Nest &nest);

mlir::Value identityOf(LoopBuilder &b, const Nest::Node &reduction, Lanes lanes);
/// `total`, with the term at `point` combined into it. Lanes along the row may be fewer than those of `total`.
mlir::Value accumulate(LoopBuilder &b, const Nest &nest, Point &point, int reduction, mlir::Value total);
/// Combines the lanes of each of `totals`, of which there are a power of two, down to `left` lanes. The result has
/// those of one after those of another, and is a scalar if that makes one.
mlir::Value acrossLanes(LoopBuilder &b, const Nest::Node &reduction, Values totals, int64_t left = 1);

} // namespace gradc
