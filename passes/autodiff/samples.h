// Follows the number of a sample through ops. In each value it is `(position / stride) % count`, for a row-major
// position, which a reshape leaves as it is.
#pragma once

#include "ir/graph/dialect.h"

namespace gradc::autodiff {

inline int64_t strideOf(Dims shape, int64_t dim) { return product(shape.drop_front(dim + 1)); }

/// The dimension of the result that `dim` of `operand` becomes, if the op does not move or mix elements along it.
std::optional<int64_t> resultDim(mlir::OpOperand &operand, int64_t dim);

/// Each method that returns a bool returns false once samples may have mixed. It knows no composite but elementwise
/// ones and convolution.
struct SampleTracker {
  /// Where a value has its samples: the dimension, and their stride within it.
  struct Place {
    int64_t dim, stride;
  };

  explicit SampleTracker(int64_t count) : count(count) {}

  bool assign(mlir::Value value, int64_t stride) { return strides.try_emplace(value, stride).first->second == stride; }
  bool track(mlir::Block &block);
  bool track(mlir::Operation &op);
  /// `value` has a stride. There is no place if a reshape has spread its samples over several dimensions.
  std::optional<Place> placeIn(mlir::Value value) const;

  int64_t count;
  llvm::DenseMap<mlir::Value, int64_t> strides;

private:
  bool forward(mlir::Value from, mlir::Value to) { return !strides.contains(from) || assign(to, strides.lookup(from)); }
  bool trackOperand(mlir::OpOperand &operand);
  bool trackLoop(LoopOp loop);
};

} // namespace gradc::autodiff
