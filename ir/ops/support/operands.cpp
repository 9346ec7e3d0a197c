#include "ir/builder/graph.h"
#include "ir/ops/support/ops.h"

#include "mlir/IR/Matchers.h"

namespace gradc {

namespace {
enum class Kind { boolean, integer, floating };
} // namespace

static Kind kindOf(DType dtype) {
  return isFloat(dtype) ? Kind::floating : dtype == DType::boolean ? Kind::boolean : Kind::integer;
}

DType promoteTypes(DType a, DType b) {
  if (kindOf(a) != kindOf(b))
    return kindOf(a) > kindOf(b) ? a : b;
  if (a != b && abi::sizeOf(a) == abi::sizeOf(b))
    return isFloat(a) ? DType::float32 : DType::int16;
  return abi::sizeOf(a) > abi::sizeOf(b) ? a : b;
}

DType resultType(llvm::ArrayRef<Tensor> operands) {
  std::array<DType, 3> tiers{DType::boolean, DType::boolean, DType::boolean};
  for (Tensor operand : operands) {
    DType &tier = tiers[operand.isNumber() ? 2 : operand.rank() == 0];
    tier = promoteTypes(tier, operand.isNumber() && isFloat(operand.dtype()) ? DType::float32 : operand.dtype());
  }
  return *llvm::max_element(tiers, [](DType a, DType b) { return kindOf(a) < kindOf(b); });
}

/// A number needs no cast or broadcast: it becomes a constant of the type that is asked for.
static Tensor filledWith(Tensor number, Dims shape, DType dtype) {
  if (dtype == DType::boolean)
    return prim::full(shape, *number.splat() != 0, dtype);
  if (isFloat(dtype) || number.dtype() != DType::int64)
    return prim::full(shape, *number.splat(), dtype);
  llvm::APInt integer;
  mlir::matchPattern(number.value(), mlir::m_ConstantInt(&integer));
  integer = integer.trunc(8 * abi::sizeOf(dtype));
  return prim::constant(mlir::DenseElementsAttr::get(prim::tensorType(shape, dtype), integer));
}

Tensor convert(Tensor input, DType dtype) {
  if (input.isNumber())
    return filledWith(input, {}, dtype);
  return input.dtype() == dtype ? input : prim::cast(input, dtype);
}

Shape broadcastShape(llvm::ArrayRef<Tensor> operands) {
  Shape shape;
  for (Tensor operand : operands) {
    if (operand.rank() > shape.size())
      shape.insert(shape.begin(), operand.rank() - shape.size(), 1);
    for (auto [size, own] : llvm::zip(llvm::reverse(shape), llvm::reverse(shapeOf(operand.value())))) {
      if (size != 1 && own != 1 && size != own)
        fail("{0:$[ and ]} do not broadcast together: the sizes {1} and {2} differ", llvm::iterator_range(operands),
             size, own);
      size = size == 1 ? own : size;
    }
  }
  return shape;
}

Tensor stretch(Tensor input, Dims shape) {
  if (shapeOf(input.value()) == shape)
    return input;
  int64_t added = static_cast<int64_t>(shape.size()) - input.rank();
  Shape kept, places;
  for (auto [dim, size] : llvm::enumerate(input.shape())) {
    if (added < 0 || (size != 1 && size != shape[added + dim]))
      fail("{0} does not broadcast to {1}", input, listed(shape));
    if (size == shape[added + dim]) {
      kept.push_back(size);
      places.push_back(added + dim);
    }
  }
  return prim::broadcast(kept.size() == input.rank() ? input : prim::reshape(input, kept), shape, places);
}

Tensor conform(Tensor input, Dims shape, DType dtype) {
  return input.isNumber() ? filledWith(input, shape, dtype) : stretch(convert(input, dtype), shape);
}

Tensor spread(Tensor reduced, Dims shape, Dims dims) {
  return prim::broadcast(reduced, shape, prim::otherDims(shape.size(), dims));
}

int64_t wrapDim(Tensor input, int64_t dim, int64_t extra) {
  int64_t rank = std::max<int64_t>(input.rank() + extra, 1);
  if (dim < -rank || dim >= rank)
    fail("dim {0} is out of range for {1}: it must be from {2} to {3}", dim, input, -rank, rank - 1);
  return dim < 0 ? dim + rank : dim;
}

int64_t existingDim(Tensor input, int64_t dim) {
  requireRank(input, 1, abi::maxRank);
  return wrapDim(input, dim);
}

int64_t wrapIndex(Tensor input, int64_t dim, int64_t index) {
  int64_t size = input.size(dim);
  if (index < -size || index >= size)
    fail("index {0} is out of range for dim {1} of {2}", index, dim, input);
  return index < 0 ? index + size : index;
}

Shape wrapDims(Tensor input, Dims dims) {
  Shape wrapped;
  for (int64_t dim : dims) {
    if (llvm::is_contained(wrapped, wrapDim(input, dim)))
      fail("the dims {0} name one dimension of {1} twice", listed(dims), input);
    wrapped.push_back(wrapDim(input, dim));
  }
  return wrapped;
}

Shape reducedDims(Tensor input, Dims dims) {
  Shape wrapped = wrapDims(input, dims);
  llvm::sort(wrapped);
  return dims.empty() || input.rank() == 0 ? dimRange(0, input.rank()) : wrapped;
}

Shape sizesAt(Tensor input, Dims dims) {
  return Shape(llvm::map_range(dims, [&](int64_t dim) { return input.size(dim); }));
}

Shape resized(Tensor input, int64_t dim, int64_t size) {
  Shape shape = input.shape();
  shape[dim] = size;
  return shape;
}

Shape perDim(Dims values, int64_t count, const char *name, int64_t least) {
  if (values.size() != 1 && values.size() != count)
    fail("{0} is {1}, but it must be one number or a list of {2}", name, listed(values), count);
  for (int64_t value : values)
    requireRange(value, least, name, INT32_MAX);
  return values.size() == count ? Shape(values) : Shape(count, values[0]);
}

std::string listed(Dims values) { return llvm::formatv("[{0}]", llvm::iterator_range(values)); }

void requireFloat(Tensor tensor, const char *name) {
  if (!isFloat(tensor.dtype()))
    fail("{0} is {1}, but it must have a float dtype", name, tensor);
}

void requireRank(Tensor tensor, int64_t least, int64_t most, const char *name) {
  if (tensor.rank() >= least && tensor.rank() <= most)
    return;
  if (least == most || most >= abi::maxRank)
    fail("{0} is {1}, but it must have {2}{3} dimension{4}", name, tensor, least == most ? "" : "at least ", least,
         least == 1 ? "" : "s");
  fail("{0} is {1}, but it must have from {2} to {3} dimensions", name, tensor, least, most);
}

void requireShape(Tensor tensor, Dims shape, const char *name) {
  if (shapeOf(tensor.value()) != shape)
    fail("{0} is {1}, but its shape must be {2}", name, tensor, listed(shape));
}

void requireTensors(llvm::ArrayRef<Tensor> tensors) {
  if (tensors.empty() || !llvm::all_of(tensors, [](Tensor each) { return static_cast<bool>(each); }))
    fail("the list must hold at least one tensor, and no null");
}

void requireSameType(Tensor a, Tensor b) {
  if (a.dtype() != b.dtype())
    fail("{0} and {1} must have the same dtype", a, b);
}

void requireRange(int64_t value, int64_t least, const char *name, int64_t most) {
  if (value < least || value > most)
    fail("{0} is {1}, but it must be at {2} {3}", name, value, value < least ? "least" : "most",
         value < least ? least : most);
}

Tensor checkedIndices(Tensor indices, int64_t size, const char *name, bool fromEnd) {
  if (indices.dtype() != DType::int64 && indices.dtype() != DType::int32)
    fail("{0} is {1}, but it must be int64 or int32", name, indices);
  if (size == 0 && indices.numel() != 0)
    fail("{0} is out of range, since the dimension that it picks from is empty", name);
  indices = convert(indices, size > INT32_MAX ? DType::int64 : indices.dtype());
  int64_t least = fromEnd ? -size : 0;
  indices = prim::check(indices, (indices >= least) & (indices < size),
                        llvm::formatv("{0} is out of range: it must be from {1} to {2}", name, least, size - 1));
  return fromEnd ? where(indices < 0, indices + size, indices) : indices;
}

Tensor inPlace(Tensor input, Tensor result, bool inplace) {
  if (inplace)
    Graph::current().overwrite(input, result);
  return result;
}

Reduction legacyReduction(std::optional<bool> sizeAverage, std::optional<bool> reduce, Reduction reduction) {
  if (!sizeAverage && !reduce)
    return reduction;
  if (!reduce.value_or(true))
    return Reduction::none;
  return sizeAverage.value_or(true) ? Reduction::mean : Reduction::sum;
}

Tensor reduceLoss(Tensor losses, Reduction reduction) {
  return reduction == Reduction::none ? losses : reduction == Reduction::sum ? sum(losses) : mean(losses);
}

} // namespace gradc
