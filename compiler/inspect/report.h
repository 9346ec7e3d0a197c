// All that `gradc inspect` knows of a graph: its outline, and for each entry point the drawing, kernels and arena.
#pragma once

#include "compiler/compile.h"
#include "compiler/inspect/drawing.h"

namespace gradc {

struct EntryReport {
  /// The work of one call.
  double flops() const;
  double bytes() const;
  llvm::json::Object toJson() const;

  EntryOp entry;
  Drawing drawing;
  std::vector<KernelFacts> kernels;
};

struct Report {
  /// Takes `graph` through the stages that are left before code generation, and calls `afterStage` with the name of
  /// each. The report refers to `graph`.
  Report(
      mlir::ModuleOp graph, Outline outline, const CompileOptions &options,
      llvm::function_ref<void(llvm::StringRef)> afterStage = [](llvm::StringRef) {});

  const EntryReport &of(llvm::StringRef entry) const;
  llvm::json::Object toJson() const;

  Outline outline;
  std::string target;
  int64_t stateBytes = 0;
  std::vector<EntryReport> entries;
};

/// The name of the stage that `graph` is at, and of those after it that there are for this device.
std::vector<std::string> stagesFrom(mlir::ModuleOp graph, const CompileOptions &options);

} // namespace gradc
