// Builders for the primitives whose result type takes some working out. They neither broadcast nor promote, and trust
// their arguments: the op library checks what users give it. Each makes a new value, even where it changes nothing,
// because a user can ask for the gradient of any value.
#pragma once

#include "ir/graph/dialect.h"

namespace gradc::prim {

/// Fails if the shape is past the limits on rank and size.
mlir::RankedTensorType tensorType(Dims shape, DType dtype);

/// An op whose result has the type of its last operand, as in `apply<TanhOp>(x)` or `apply<SelectOp>(c, a, b)`.
template <typename Op, std::same_as<Tensor>... Operands>
Tensor apply(Operands... operands) {
  llvm::SmallVector<mlir::Value, 3> values{operands.value()...};
  return build<Op>(mlir::TypeRange{values.back().getType()}, mlir::ValueRange(values))->getResult(0);
}

Tensor constant(mlir::DenseElementsAttr value);
Tensor full(Dims shape, double value, DType dtype);
Tensor iota(Dims shape, int64_t dim, DType dtype = DType::int64);
Tensor compare(Predicate predicate, Tensor lhs, Tensor rhs);
Tensor cast(Tensor input, DType dtype);
Tensor random(Tensor key, Tensor counter);
/// `cause` completes an error message about the current node.
Tensor check(Tensor input, Tensor holds, const llvm::Twine &cause);

Tensor broadcast(Tensor input, Dims shape, Dims dims);
Tensor transpose(Tensor input, Dims permutation);
Tensor reshape(Tensor input, Dims shape);
Tensor slice(Tensor input, Dims shape, Dims starts, Dims steps);
/// Slices one dimension.
Tensor slice(Tensor input, int64_t dim, int64_t start, int64_t size, int64_t step = 1);
Tensor pad(Tensor input, Dims shape, Dims starts, Dims steps, double fill = 0);
/// Pads one dimension to `size`.
Tensor pad(Tensor input, int64_t dim, int64_t start, int64_t size, int64_t step = 1, double fill = 0);
/// As many windows of `size` elements as fit.
Tensor window(Tensor input, int64_t dim, int64_t size, int64_t stride, int64_t dilation = 1);
Tensor concat(llvm::ArrayRef<Tensor> inputs, int64_t dim);

Tensor reduce(Combiner combiner, Tensor input, Dims dims);
Tensor scan(Combiner combiner, Tensor input, int64_t dim);
Tensor contract(const Equation &equation, Tensor lhs, Tensor rhs);
/// There is at least one of `indices`.
Tensor gather(Tensor input, llvm::ArrayRef<Tensor> indices, Dims dims);
Tensor scatter(Combiner combiner, Tensor base, Tensor updates, llvm::ArrayRef<Tensor> indices, Dims dims);
Gradients grad(Tensor output, Tensor seed, llvm::ArrayRef<Tensor> inputs);

/// The dimensions below `rank` that are not in `dims`.
Shape otherDims(int64_t rank, Dims dims);
/// `value` as an element of type `type`. An infinity becomes an integer type's end.
mlir::TypedAttr elementAttr(mlir::Type type, double value);
/// The element that leaves any other as it is.
mlir::TypedAttr identityOf(Combiner combiner, mlir::Type type);

} // namespace gradc::prim
