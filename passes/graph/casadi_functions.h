// A model's `forward` and its derivatives, as the functions that CasADi looks for.
#pragma once

#include "mlir/IR/BuiltinOps.h"

#include <string>
#include <vector>

namespace gradc::casadi {

struct Matrix {
  std::string name;
  int64_t rows, columns;
  /// Otherwise it has no elements at all: CasADi passes a derivative the results that ours do not need.
  bool dense = true;

  int64_t elements() const { return dense ? rows * columns : 0; }
};

struct Function {
  std::string name;
  std::vector<Matrix> inputs, outputs;
};

/// The pass `build-casadi-entries` replaces the graph's entry points by one for each of these, in order. Each takes one
/// float64 vector, which holds its inputs one after another and column by column, and gives its outputs in the same
/// way. Throws UserError.
std::vector<Function> functionsOf(mlir::ModuleOp graph);

} // namespace gradc::casadi
