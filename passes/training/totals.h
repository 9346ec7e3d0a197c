// How an entry point depends on the rows of its batch. Most losses compute something for each row alone, take totals
// of that over the rows, and then combine the totals.
#pragma once

#include "passes/autodiff/autodiff.h"
#include "passes/autodiff/samples.h"

#include "llvm/ADT/MapVector.h"

namespace gradc::training {

class RowTotals {
public:
  /// `entry` holds no derivatives. Its composites are decomposed on the way, but for convolutions.
  explicit RowTotals(EntryOp entry);

  /// The size of the dim `batch`, or else of the first input's first axis. Each input that starts so has rows.
  int64_t rows() const { return tracker.count; }
  bool hasRows(mlir::Value value) const { return tracker.strides.contains(value); }
  /// Whether `value` is computed from totals, and has no rows.
  bool followsTotals(mlir::Value value) const { return following.contains(value); }
  /// `flags`, which has an element for each row, laid out as the rows of `value` are.
  Tensor spread(Tensor flags, mlir::Value value) const;

  /// The reductions and contractions over the rows, with how each combines them.
  llvm::MapVector<mlir::Operation *, Combiner> totals;
  /// The first op that makes a row depend on others, or rows on one another by more than a total. Or null.
  mlir::Operation *mixing = nullptr;

private:
  std::optional<Combiner> totalTaken(mlir::Operation *op) const;
  void follow(mlir::Operation *op);

  autodiff::SampleTracker tracker;
  autodiff::ValueSet following;
};

} // namespace gradc::training
