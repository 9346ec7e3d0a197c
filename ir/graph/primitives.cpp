#include "ir/graph/primitives.h"

#include "llvm/ADT/APSInt.h"

#include <cmath>

using namespace mlir;

namespace gradc::prim {

static RankedTensorType withShape(Tensor like, Dims shape) { return tensorType(shape, like.dtype()); }

static SmallVector<Value> valuesOf(ArrayRef<Tensor> tensors) {
  return llvm::to_vector_of<Value>(llvm::map_range(tensors, [](Tensor tensor) { return tensor.value(); }));
}

/// `rank` copies of `usual`, but `special` at `dim`.
static Shape except(int64_t rank, int64_t usual, int64_t dim, int64_t special) {
  Shape values(rank, usual);
  values[dim] = special;
  return values;
}

static Shape resized(Tensor input, int64_t dim, int64_t size) {
  Shape shape = input.shape();
  shape[dim] = size;
  return shape;
}

RankedTensorType tensorType(Dims shape, DType dtype) {
  if (shape.size() > abi::maxRank)
    fail("a tensor would have {0} dimensions, and the limit is {1}", shape.size(), abi::maxRank);
  double elements = 1;
  for (int64_t size : shape) {
    if (size < 0)
      fail("the shape [{0}] has a negative size", llvm::iterator_range(shape));
    elements *= std::max<int64_t>(size, 1);
  }
  if (elements > maxElements)
    fail("the shape [{0}] is past the limit of 2^40 elements", llvm::iterator_range(shape));
  return RankedTensorType::get(shape, elementType(Scope::current().builder.getContext(), dtype));
}

Tensor constant(DenseElementsAttr value) { return build<ConstantOp>(value.getType(), value); }

Tensor full(Dims shape, double value, DType dtype) {
  RankedTensorType type = tensorType(shape, dtype);
  return constant(DenseElementsAttr::get(type, Attribute(elementAttr(type.getElementType(), value))));
}

Tensor iota(Dims shape, int64_t dim, DType dtype) { return build<IotaOp>(tensorType(shape, dtype), dim); }

Tensor compare(Predicate predicate, Tensor lhs, Tensor rhs) {
  return build<CompareOp>(tensorType(lhs.shape(), DType::boolean), predicate, lhs.value(), rhs.value());
}

Tensor cast(Tensor input, DType dtype) { return build<CastOp>(tensorType(input.shape(), dtype), input.value()); }

Tensor random(Tensor key, Tensor counter) {
  return build<RandomOp>(tensorType(counter.shape(), DType::int32), key.value(), counter.value());
}

Tensor check(Tensor input, Tensor holds, const Twine &cause) {
  return build<CheckOp>(input.type(), input.value(), holds.value(), errorMessage(Scope::current().location, cause));
}

Tensor broadcast(Tensor input, Dims shape, Dims dims) {
  return build<BroadcastOp>(withShape(input, shape), input.value(), dims);
}

Tensor transpose(Tensor input, Dims permutation) {
  Shape shape(llvm::map_range(permutation, [&](int64_t dim) { return input.size(dim); }));
  return build<TransposeOp>(withShape(input, shape), input.value(), permutation);
}

Tensor reshape(Tensor input, Dims shape) { return build<ReshapeOp>(withShape(input, shape), input.value()); }

Tensor slice(Tensor input, Dims shape, Dims starts, Dims steps) {
  return build<SliceOp>(withShape(input, shape), input.value(), starts, steps);
}

Tensor slice(Tensor input, int64_t dim, int64_t start, int64_t size, int64_t step) {
  int64_t rank = input.rank();
  return slice(input, resized(input, dim, size), except(rank, 0, dim, start), except(rank, 1, dim, step));
}

Tensor pad(Tensor input, Dims shape, Dims starts, Dims steps, double fill) {
  TypedAttr element = elementAttr(input.type().getElementType(), fill);
  return build<PadOp>(withShape(input, shape), input.value(), starts, steps, element);
}

Tensor pad(Tensor input, int64_t dim, int64_t start, int64_t size, int64_t step, double fill) {
  int64_t rank = input.rank();
  return pad(input, resized(input, dim, size), except(rank, 0, dim, start), except(rank, 1, dim, step), fill);
}

Tensor window(Tensor input, int64_t dim, int64_t size, int64_t stride, int64_t dilation) {
  Shape shape = resized(input, dim, (input.size(dim) - (size - 1) * dilation - 1) / stride + 1);
  shape.push_back(size);
  return build<WindowOp>(withShape(input, shape), input.value(), dim, stride, dilation);
}

Tensor concat(ArrayRef<Tensor> inputs, int64_t dim) {
  int64_t size = 0;
  for (Tensor input : inputs)
    size += input.size(dim);
  return build<ConcatOp>(withShape(inputs[0], resized(inputs[0], dim, size)), valuesOf(inputs), dim);
}

Tensor reduce(Combiner combiner, Tensor input, Dims dims) {
  Shape shape(llvm::map_range(otherDims(input.rank(), dims), [&](int64_t dim) { return input.size(dim); }));
  return build<ReduceOp>(withShape(input, shape), combiner, input.value(), dims);
}

Tensor scan(Combiner combiner, Tensor input, int64_t dim) {
  return build<ScanOp>(input.type(), combiner, input.value(), dim);
}

Tensor contract(const Equation &equation, Tensor lhs, Tensor rhs) {
  Shape shape(llvm::map_range(equation.result, [&](char label) {
    size_t inLhs = equation.lhs.find(label);
    return inLhs != std::string::npos ? lhs.size(inLhs) : rhs.size(equation.rhs.find(label));
  }));
  return build<ContractOp>(withShape(lhs, shape), equation.str(), lhs.value(), rhs.value());
}

Tensor gather(Tensor input, ArrayRef<Tensor> indices, Dims dims) {
  return build<GatherOp>(withShape(input, indices[0].shape()), input.value(), valuesOf(indices), dims);
}

Tensor scatter(Combiner combiner, Tensor base, Tensor updates, ArrayRef<Tensor> indices, Dims dims) {
  return build<ScatterOp>(base.type(), combiner, base.value(), updates.value(), valuesOf(indices), dims);
}

Gradients grad(Tensor output, Tensor seed, ArrayRef<Tensor> inputs) {
  SmallVector<Value> values = valuesOf(inputs);
  return Gradients(build<GradOp>(ValueRange(values).getTypes(), output.value(), seed.value(), values).getResults());
}

Shape otherDims(int64_t rank, Dims dims) {
  return Shape(llvm::make_filter_range(llvm::seq(rank), [&](int64_t dim) { return !llvm::is_contained(dims, dim); }));
}

TypedAttr elementAttr(Type type, double value) {
  if (isa<FloatType>(type))
    return FloatAttr::get(type, value);
  if (type.isInteger(1))
    return BoolAttr::get(type.getContext(), value != 0 && value != -INFINITY);
  llvm::APSInt integer(type.getIntOrFloatBitWidth(), type.isUnsignedInteger());
  bool exact = false;
  APFloat(value).convertToInteger(integer, APFloat::rmTowardZero, &exact);
  return IntegerAttr::get(type, integer);
}

TypedAttr identityOf(Combiner combiner, Type type) {
  switch (combiner) {
  case Combiner::mul: return elementAttr(type, 1);
  case Combiner::max: return elementAttr(type, -INFINITY);
  case Combiner::min: return elementAttr(type, INFINITY);
  default: return elementAttr(type, 0);
  }
}

} // namespace gradc::prim
