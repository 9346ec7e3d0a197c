// What each stage guarantees of a whole module, beyond what each op verifies of itself. Each of these expects that the
// ones before it hold, and reports the first fault as a diagnostic.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace gradc {

/// No derivative is left to take.
mlir::LogicalResult verifyDifferentiated(mlir::ModuleOp graph);
/// There are only the ops that kernels are made of, and none of them is degenerate.
mlir::LogicalResult verifyDecomposed(mlir::ModuleOp graph);
/// All computing is in kernels, whose order is safe for state and for updates in place.
mlir::LogicalResult verifyFused(mlir::ModuleOp graph);
/// Each contraction has its vector axis, and what callers and loops see is row-major.
mlir::LogicalResult verifyLaidOut(mlir::ModuleOp graph);
/// Each tensor has a place, which it shares with nothing that is needed at the same time.
mlir::LogicalResult verifyPlanned(mlir::ModuleOp graph);
mlir::LogicalResult verifyScheduled(mlir::ModuleOp graph);

} // namespace gradc
