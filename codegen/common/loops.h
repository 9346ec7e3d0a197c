// The host's code for a model, as every back end hands it to codegen/llvm.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace gradc {

/// The runtime core's functions that share out tasks. runtime/core/pool.h declares them.
constexpr const char *parallelFunction = "gradc_parallel", *parallelStepsFunction = "gradc_parallel_steps",
                     *parallelOnFunction = "gradc_parallel_on", *parallelTableFunction = "gradc_parallel_table";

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
  /// The name of the function that runs each kernel or loop of the graph.
  llvm::DenseMap<mlir::Operation *, std::string> functions;
};

} // namespace gradc
