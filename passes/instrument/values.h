// Makes the values inside an entry point into further outputs, so that they can be printed or compared.
#pragma once

#include "ir/graph/dialect.h"

namespace gradc {

struct Exposed {
  /// The output's.
  std::string name;
  mlir::Location location;
  bool gradient;
};

/// Exposes the result of every node, and each gradient that training computes, as NAME.grad. `entry` has been through
/// no stage. Returns the values from first to last, and then the gradients from last to first.
std::vector<Exposed> exposeValues(EntryOp entry);
/// Exposes only some, in the entry point of this name, or else the first. Each of `wanted` is the name of a value or a
/// node, with or without ".grad", or a pattern with `*` for those above. Throws UserError for one that finds nothing.
void exposeValues(mlir::ModuleOp graph, const std::optional<std::string> &entry, llvm::ArrayRef<std::string> wanted);

/// The float values of `entry` that are among `leaves`, or that a gradient would flow back to them from: those for
/// which PyTorch says `requires_grad`.
llvm::DenseSet<mlir::Value> requiringGradient(EntryOp entry, mlir::ValueRange leaves);
/// The op that differentiates the loss, if `entry` trains. Otherwise null.
GradOp gradientOfLoss(EntryOp entry);

} // namespace gradc
