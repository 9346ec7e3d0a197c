// From planned kernels to loops.
#pragma once

#include "codegen/target.h"

#include "mlir/IR/BuiltinOps.h"

namespace gradc::cpu {

/// The runtime core's `void (abi::Frame *, abi::Kernel, void *const *buffers, int64_t tasks)`. It returns when all the
/// tasks are done.
constexpr const char *parallelFunction = "gradc_parallel";

/// The function that has the type of `abi::Entry::run`.
inline std::string entryFunction(llvm::StringRef entry) { return ("entry." + entry).str(); }

struct Loops {
  /// Functions and constants in the llvm dialect, whose bodies also hold scf, vector, arith and math ops.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// These become the fields of `abi::Program`.
  std::vector<std::string> checks;
  int64_t arenaBytes = 0;
  int64_t scratchBytes = 0;
  bool parallel = false;
};

/// `planned` has been through every stage of passes/pipeline.h. The state, the arena and each thread's scratch memory
/// must be aligned to 64 bytes.
Loops emitLoops(mlir::ModuleOp planned, const Target &target);

} // namespace gradc::cpu
