// Which of the entry points that serve an executable's `train` are compiled. See runtime/training.h.
#pragma once

#include "compiler/sizes.h"

namespace gradc {

/// A front end gives `validate` to every graph that trains, but only an executable has a use for it.
void dropValidation(mlir::ModuleOp graph);

/// Drops the entry points that `train` does not call. If the graph cannot train, all stay.
void keepForTraining(mlir::ModuleOp graph, bool distributed);

/// Completes `validate`, and adds what `distributed` needs. `differentiate` runs the first stage on `graph`, and
/// `build` may be empty. Throws UserError.
void completeTraining(mlir::ModuleOp graph, bool distributed, const GraphBuilder &build,
                      llvm::function_ref<void()> differentiate);

} // namespace gradc
