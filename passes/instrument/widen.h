// The same graph in float64, as a second opinion on rounding.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace gradc {

/// Makes every float of `graph`, which has been through no stage, a float64. Constants keep their values, and random
/// numbers their bits.
void widenFloats(mlir::ModuleOp graph);

} // namespace gradc
