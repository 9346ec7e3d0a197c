// Run-time checks that name the first node to make a NaN or an infinity.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace gradc {

/// `module` has been through no stage. Throws UserError.
void askForNanChecks(mlir::ModuleOp module);
/// If they were asked for. Autodiff has just given each op its node and phase.
void addNanChecks(mlir::ModuleOp module);

} // namespace gradc
