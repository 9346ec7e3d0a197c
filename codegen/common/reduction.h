// What every target does along a fiber: the inner axes of a kernel.
#pragma once

#include "codegen/common/point.h"

namespace gradc {

mlir::Value identityOf(LoopBuilder &b, const Nest::Node &reduction, Lanes lanes);
/// `total`, with the term at `point` combined into it. Lanes along the fiber may be fewer than those of `total`.
mlir::Value accumulate(LoopBuilder &b, const Nest &nest, Point &point, int reduction, mlir::Value total);
/// Combines the lanes of each of `totals`, of which there are a power of two, down to `left` lanes. The result has
/// those of one after those of another, and is a scalar if that makes one.
mlir::Value acrossLanes(LoopBuilder &b, const Nest::Node &reduction, Values totals, int64_t left = 1);

} // namespace gradc
