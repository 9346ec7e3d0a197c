// A model that only predicts.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace gradc {

/// Keeps only `forward` and the state that it needs. Weights that are known now become constants, so that they stay in
/// read-only memory. `graph` has been through no stage. Throws UserError.
void keepForInference(mlir::ModuleOp graph);

} // namespace gradc
