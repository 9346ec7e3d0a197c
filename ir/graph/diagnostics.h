// Carries errors out of MLIR, through which nothing may be thrown.
#pragma once

#include "ir/graph/error.h"

#include "mlir/IR/Diagnostics.h"

namespace gradc {

class Diagnostics {
public:
  explicit Diagnostics(mlir::MLIRContext *context)
      : handler(context, [this](mlir::Diagnostic &diagnostic) {
          if (first.empty() && diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error)
            first = errorMessage(diagnostic.getLocation(), diagnostic.str());
        }) {}

  /// If `step` fails, throws the first error that it reported.
  void check(llvm::function_ref<mlir::LogicalResult()> step) {
    if (mlir::failed(step()))
      throw UserError(first);
  }

  const std::string &firstError() const { return first; }

private:
  std::string first;
  mlir::ScopedDiagnosticHandler handler;
};

} // namespace gradc
