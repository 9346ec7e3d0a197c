// What the backward pass computes again, so that it need not be kept.
#pragma once

#include "ir/dialect/dialect.h"

namespace gradc {

/// The most contractions on any way to each op.
using Depths = llvm::DenseMap<mlir::Operation *, int>;
Depths depthsIn(mlir::Block &block);

/// On an op that is there to run late, and so must join no other kernel.
constexpr llvm::StringLiteral lateAttribute = "late";

/// A weight's gradient needs the output of the norm before it, which is a scale and a shift away from what that norm's
/// own gradient needs. This has such an operand computed again just before its late contraction.
void recomputeOperands(mlir::Block &block);

} // namespace gradc
