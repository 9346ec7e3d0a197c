// The graph passes, in order.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace gradc {

struct PassOptions {
  /// Without it nothing is simplified, fused or laid out afresh, which gives tests a second opinion.
  bool optimize = true;
  /// The size of the target's vector registers, and how many there are.
  int64_t vectorBytes = 64;
  int64_t vectorRegisters = 32;
  /// Plans for a GPU, where launches are dear and threads are many.
  bool gpu = false;
  /// Whether the target can run several threads.
  bool threads = true;
  /// Contractions will round their factors to bfloat16.
  bool bf16 = false;
};

struct Stage {
  const char *name;
  const char *summary;
  /// Reports bad input as diagnostics.
  mlir::LogicalResult (*run)(mlir::ModuleOp module, const PassOptions &options);
};

llvm::ArrayRef<Stage> graphStages();
/// On a module, the last stage that it has been through.
constexpr llvm::StringLiteral stageAttribute = "graph.stage";

/// Runs the stages that `module` has not been through, up to the one called `last`, or else to the end. The module
/// records its stage, so that a dump compiles again.
mlir::LogicalResult runStages(mlir::ModuleOp module, const PassOptions &options, llvm::StringRef last = {});

/// Where the last stage put a `graph.state`, in the terms of `abi::State`.
struct StatePlace {
  int64_t offset;
  llvm::SmallVector<int64_t> extents, strides;
};
StatePlace placeOfState(mlir::SymbolTable &symbols, mlir::Operation *state);
int64_t stateBytes(mlir::ModuleOp planned);
int64_t ownBytes(mlir::ModuleOp planned);

} // namespace gradc
