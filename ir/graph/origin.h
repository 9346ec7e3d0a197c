// Which of the user's nodes an op stands for, and in which part of a step. All of it is kept in the op's location.
#pragma once

#include "mlir/IR/Location.h"

namespace gradc {

enum class Phase { forward, backward, update };
constexpr const char *phaseNames[] = {"forward", "backward", "update"};
constexpr const char *nameOf(Phase phase) { return phaseNames[static_cast<int>(phase)]; }

struct Origin {
  /// Either may be empty.
  llvm::StringRef node, op;
  Phase phase = Phase::forward;
};

Origin originOf(mlir::Location location);
/// The same node's location in a later phase.
mlir::Location inPhase(Phase phase, mlir::Location location);

} // namespace gradc
