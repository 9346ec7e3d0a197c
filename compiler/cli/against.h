// `check --against`: runs two builds of one graph, and finds the first node at which they part.
#pragma once

#include "compiler/compile.h"
#include "runtime/runner/options.h"

namespace gradc {

struct Build {
  CompileOptions options;
  /// Whether every float becomes a float64.
  bool isWide = false;
};

/// Prints a verdict for each entry point. Throws UserError if the builds differ.
void compareBuilds(mlir::ModuleOp graph, const Build &own, const Build &other, const runner::Options &options);

} // namespace gradc
