// PyTorch's rules for an op's operands: type promotion, broadcasting and dims that count from the end.
#pragma once

#include "ir/graph/primitives.h"
#include "ir/ops/support/types.h"

#include <array>

namespace gradc {

DType promoteTypes(DType a, DType b);
/// Within a kind (bool, integer, float), tensors with dimensions outrank those without, which outrank numbers.
DType resultType(llvm::ArrayRef<Tensor> operands);
/// float32 in place of an integer type.
constexpr DType floating(DType dtype) { return isFloat(dtype) ? dtype : DType::float32; }
/// The type to compute in: float32 in place of a half, so that a result is rounded once.
constexpr DType widened(DType dtype) { return isHalf(dtype) ? DType::float32 : dtype; }
/// `input` itself if it has that dtype already.
Tensor convert(Tensor input, DType dtype);
inline Tensor widen(Tensor input) { return convert(input, widened(input.dtype())); }

Shape broadcastShape(llvm::ArrayRef<Tensor> operands);
/// `input` itself if it has that shape already.
Tensor stretch(Tensor input, Dims shape);
/// Converts and stretches.
Tensor conform(Tensor input, Dims shape, DType dtype);
/// Undoes a reduction: repeats `reduced` along `dims` of `shape`.
Tensor spread(Tensor reduced, Dims shape, Dims dims);

/// Calls `body` on the operands, broadcast together and converted to `dtype`.
template <typename Body, std::same_as<Tensor>... Operands>
Tensor withType(DType dtype, Body body, Operands... operands) {
  Shape shape = broadcastShape({operands...});
  return std::apply(body, std::array{conform(operands, shape, dtype)...});
}

/// An elementwise op whose result has the promoted type.
template <typename Body, std::same_as<Tensor>... Operands>
Tensor promoted(Body body, Operands... operands) {
  DType dtype = resultType({operands...});
  return convert(withType(widened(dtype), body, operands...), dtype);
}

/// An elementwise op whose result is a float, whatever its operands are.
template <typename Body, std::same_as<Tensor>... Operands>
Tensor real(Body body, Operands... operands) {
  DType dtype = floating(resultType({operands...}));
  return convert(withType(widened(dtype), body, operands...), dtype);
}

/// `dim` counted from the start. A tensor with no dimensions has a dim 0, as in PyTorch. `extra` counts new dimensions.
int64_t wrapDim(Tensor input, int64_t dim, int64_t extra = 0);
/// `wrapDim`, for an op that needs the dimension to be there.
int64_t existingDim(Tensor input, int64_t dim);
/// A position along the wrapped `dim`, counted from the start.
int64_t wrapIndex(Tensor input, int64_t dim, int64_t index);
/// An end of a Python slice, as a position from 0 to `size`.
inline int64_t sliceBound(int64_t bound, int64_t size) {
  return std::clamp<int64_t>(bound < 0 ? bound + size : bound, 0, size);
}
/// Each of `dims` wrapped, in the order given. None may repeat.
Shape wrapDims(Tensor input, Dims dims);
/// The rising dims that a reduction drops: all of them if `dims` is empty.
Shape reducedDims(Tensor input, Dims dims);
/// `first`, and so on up to `end`.
inline Shape dimRange(int64_t first, int64_t end) { return llvm::to_vector<6>(llvm::seq(first, end)); }
Shape sizesAt(Tensor input, Dims dims);
Shape resized(Tensor input, int64_t dim, int64_t size);
/// `values` with one entry for each of `count` dimensions, each at least `least`. `name` is the argument's.
Shape perDim(Dims values, int64_t count, const char *name, int64_t least);
/// Prints as "[2, 3]".
std::string listed(Dims values);

// Each of these fails unless it holds. `name` is the argument's.
void requireFloat(Tensor tensor, const char *name = "input");
void requireRank(Tensor tensor, int64_t least, int64_t most, const char *name = "input");
void requireShape(Tensor tensor, Dims shape, const char *name);
/// There is at least one, and none is null.
void requireTensors(llvm::ArrayRef<Tensor> tensors);
void requireSameType(Tensor a, Tensor b);
/// Keeps sizes, steps and offsets far from overflow.
void requireRange(int64_t value, int64_t least, const char *name, int64_t most = maxElements);

/// `indices`, which fail the call unless all are in [0, size). With `fromEnd`, negative ones count from the end.
Tensor checkedIndices(Tensor indices, int64_t size, const char *name, bool fromEnd = false);
/// `result`, which takes the place of `input` if `inplace` is set.
Tensor inPlace(Tensor input, Tensor result, bool inplace);

/// The reduction that PyTorch's older keywords ask for, if either is given.
Reduction legacyReduction(std::optional<bool> sizeAverage, std::optional<bool> reduce, Reduction reduction);
Tensor reduceLoss(Tensor losses, Reduction reduction);

} // namespace gradc
