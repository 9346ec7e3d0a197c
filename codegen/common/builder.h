// Loops, integer arithmetic and vector memory accesses, as short calls. Whatever is constant is folded at once.
#pragma once

#include "codegen/common/element.h"

namespace gradc {

/// A vector `width` long, of which the first `active` lanes count. A width of 1 is a scalar.
struct Lanes {
  int64_t width = 1, active = 1;
};

using Values = llvm::SmallVector<mlir::Value>;

class LoopBuilder : public mlir::ImplicitLocOpBuilder {
public:
  LoopBuilder(mlir::Location location, const TargetModel &target)
      : ImplicitLocOpBuilder(location, location.getContext()), target(target), elements(*this, target) {}

  /// An int64.
  mlir::Value integer(int64_t value) { return integerLike(getI64Type(), value); }
  mlir::Value always() { return integerLike(getI1Type(), 1); }
  /// `type` may be a vector.
  mlir::Value integerLike(mlir::Type type, int64_t value);
  mlir::Value add(mlir::Value a, mlir::Value b);
  mlir::Value add(mlir::Value a, int64_t b) { return add(a, integerLike(a.getType(), b)); }
  mlir::Value multiply(mlir::Value a, int64_t b);
  /// `a` is not negative.
  mlir::Value divide(mlir::Value a, int64_t b);
  mlir::Value remainder(mlir::Value a, int64_t b);
  /// Whether 0 <= a < b.
  mlir::Value below(mlir::Value a, int64_t b);
  mlir::Value min(mlir::Value a, int64_t b);
  mlir::Value equals(mlir::Value a, int64_t b);
  /// Keeps the sign, and the number of lanes.
  mlir::Value resize(mlir::Value value, mlir::Type element);
  Values delinearize(mlir::Value position, Dims sizes);

  using LoopBody = llvm::function_ref<Values(mlir::Value step, mlir::ValueRange carried)>;
  /// A loop with constant bounds and at most `unrolled` steps is written out.
  Values loop(mlir::Value begin, mlir::Value end, mlir::ValueRange carried, LoopBody body, int64_t unrolled = 1);
  void loop(mlir::Value begin, mlir::Value end, llvm::function_ref<void(mlir::Value)> body, int64_t unrolled = 1);
  void when(mlir::Value condition, llvm::function_ref<void()> then, llvm::function_ref<void()> otherwise = [] {});

  static mlir::Type typeFor(mlir::Type element, Lanes lanes);
  /// A scalar, copied to each lane. A vector stays as it is.
  mlir::Value splat(mlir::Value value, Lanes lanes);
  mlir::Value activeLanes(Lanes lanes);
  mlir::Value shuffle(mlir::Value a, mlir::Value b, int64_t width, llvm::function_ref<int64_t(int64_t lane)> source);
  /// 0, `step`, 2 * `step` and so on.
  mlir::Value ramp(mlir::Type element, Lanes lanes, int64_t step);
  mlir::Value zeros(mlir::Type type);

  mlir::Type pointerType();
  /// `offset` counts elements. If it is a vector, so is the result.
  mlir::Value advance(mlir::Value pointer, mlir::Type element, mlir::Value offset);
  mlir::Value bytesAfter(mlir::Value pointer, int64_t bytes) { return advance(pointer, getI8Type(), integer(bytes)); }
  /// The address of an item in a list of pointers.
  mlir::Value item(mlir::Value list, int64_t number) { return advance(list, pointerType(), integer(number)); }
  /// `pointer` is that of consecutive lanes, or a vector with one for each. `mask` takes further lanes out.
  mlir::Value load(mlir::Value pointer, mlir::Type element, Lanes lanes = {}, mlir::Value mask = {}, int alignment = 1);
  void store(mlir::Value value, mlir::Value pointer, Lanes lanes = {}, int alignment = 1);

  const TargetModel &target;
  ElementEmitter elements;
};

} // namespace gradc
