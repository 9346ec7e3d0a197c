// How a loss over all the rows follows from the losses over equal parts of them, if it does.
#pragma once

#include "passes/training/totals.h"

namespace gradc::training {

struct LossForm {
  /// Whether the loss grows with the rows, as the sum of the parts' losses. Otherwise it is their mean.
  bool isSum = false;
  /// What the means in the loss divide by, where null stands for the number of rows. Each is a weight for the parts.
  llvm::SmallVector<mlir::Value, 2> denominators;
};

/// The form of the first result of `entry`. `doubled` is the same entry point at twice the rows, after RowTotals has
/// decomposed it, or null if there is none. Throws UserError for a loss that has no such form, or may have either.
LossForm formOfLoss(EntryOp entry, const RowTotals &batch, EntryOp doubled, const autodiff::ValueSet &trained);

} // namespace gradc::training
