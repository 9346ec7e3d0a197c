// Works out small tensors at compile time. Front ends make computed shapes static with it, and the dialect folds by it.
#pragma once

#include "ir/graph/dialect.h"

#include <functional>

namespace gradc {

/// It holds every int64 and every float64 exactly.
using Number = long double;
/// Row-major.
using Numbers = std::vector<Number>;

/// The result of an op on small constants, or null. It takes only ops on integers and booleans, whose results are exact
/// and do not depend on the caller's floating-point mode.
mlir::Attribute foldExactly(mlir::Operation *op);

class ConstantFolder {
public:
  /// `startOf` gives the constant to take for a piece of state, or none.
  explicit ConstantFolder(std::function<Tensor(ReadOp)> startOf = {}) : startOf(std::move(startOf)) {}

  /// Null if `tensor` depends on an input, on a large tensor, or on an op that is left to the generated code.
  const Numbers *elementsOf(Tensor tensor);
  /// A constant in place of `tensor` if that is small and known, or else `tensor`.
  Tensor folded(Tensor tensor);
  /// Must be called when values have been erased.
  void forget() { known.clear(); }

private:
  std::optional<Numbers> evaluate(mlir::Operation *op);

  std::function<Tensor(ReadOp)> startOf;
  llvm::DenseMap<mlir::Value, std::unique_ptr<Numbers>> known;
};

} // namespace gradc
