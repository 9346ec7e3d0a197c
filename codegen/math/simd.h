// A scalar or a vector in the code being generated, with operators, so that an algorithm reads like its formula and
// serves every precision and length.
#pragma once

#include "codegen/target/target_model.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "mlir/IR/TypeUtilities.h"

namespace gradc::vector_math {

/// Numbers for float32, and their counterparts for float64.
struct Coefficients {
  std::vector<double> float32, float64;
};

struct Operand;

class Simd {
public:
  Simd(mlir::ImplicitLocOpBuilder &builder, const TargetModel &target, mlir::Value value)
      : builder(&builder), target(&target), value(value) {}

  mlir::Type element() const { return mlir::getElementTypeOrSelf(value); }
  bool isFloat() const { return mlir::isa<mlir::FloatType>(element()); }
  int width() const { return element().getIntOrFloatBitWidth(); }
  /// The bits of a float's fraction.
  int fractionBits() const { return pick(23, 52); }
  template <typename T>
  T pick(T float32, T float64) const {
    return width() == 32 ? float32 : float64;
  }
  llvm::ArrayRef<double> pick(const Coefficients &numbers) const {
    return width() == 32 ? numbers.float32 : numbers.float64;
  }

  /// Another value in the same code.
  Simd with(mlir::Value other) const { return {*builder, *target, other}; }
  /// `operand`, where a number takes this type.
  Simd like(const Operand &operand) const;
  /// As many lanes of another element type.
  mlir::Type typeWith(mlir::Type element) const;

  /// An op on this and `others`, whose result type follows from them.
  template <typename Op, typename... Others>
  Simd apply(const Others &...others) const {
    return with(Op::create(*builder, value, like(others).value...));
  }
  template <typename Op>
  Simd convert(mlir::Type element) const {
    return element == this->element() ? *this : with(Op::create(*builder, typeWith(element), value));
  }
  /// The same bits as an integer, and back.
  Simd bits() const { return convert<mlir::arith::BitcastOp>(builder->getIntegerType(width())); }
  Simd asFloat() const;

  mlir::ImplicitLocOpBuilder *builder;
  const TargetModel *target;
  mlir::Value value;
};

using Several = llvm::ArrayRef<Simd>;
using Carried = llvm::SmallVector<Simd, 2>;

/// Simd, or a number for all of them.
struct Operand {
  Operand(Simd lanes) : content(lanes) {}
  Operand(double number) : content(number) {}
  Operand(std::integral auto number) : content(static_cast<int64_t>(number)) {}
  std::variant<Simd, double, int64_t> content;
};

// Of each pair of operands, one at least is Simd. Integers are signed, but `>>` shifts zeros in.
Simd operator-(Simd a);
Simd operator+(Operand a, Operand b);
Simd operator-(Operand a, Operand b);
Simd operator*(Operand a, Operand b);
Simd operator/(Operand a, Operand b);
Simd operator&(Operand a, Operand b);
Simd operator|(Operand a, Operand b);
Simd operator^(Operand a, Operand b);
Simd operator<<(Operand a, Operand b);
Simd operator>>(Operand a, Operand b);
Simd operator~(Simd a);
Simd operator<(Operand a, Operand b);
Simd operator<=(Operand a, Operand b);
Simd operator>(Operand a, Operand b);
Simd operator>=(Operand a, Operand b);
Simd operator==(Operand a, Operand b);
Simd operator!=(Operand a, Operand b);
Simd select(Simd condition, Operand a, Operand b);

Simd abs(Simd x);
Simd copySign(Simd magnitude, Simd sign);
/// A tie goes to the even number.
Simd round(Simd x);
Simd floor(Simd x);
/// These keep a NaN in `x`, and take one instruction.
inline Simd atMost(Simd x, Operand limit) { return select(limit < x, limit, x); }
inline Simd atLeast(Simd x, Operand limit) { return select(limit > x, limit, x); }
/// `a * b + c`, in one rounding if the target can.
Simd multiplyAdd(Simd a, Operand b, Operand c);
Simd polynomial(Simd x, const Coefficients &coefficients);

/// Calls "llvm.x86.avx512.mask.`name`" on `operands` and `immediates`, one register at a time.
Simd avx512(llvm::StringRef name, Several operands, llvm::ArrayRef<int> immediates = {});

/// `usual`, but `scalar(operands)` in the lanes where `rare` holds. It costs a branch when there are none.
Simd exceptWhere(Simd rare, Simd usual, Several operands, llvm::function_ref<Simd(Several)> scalar);

// These two take scalars.
Simd lookUp(llvm::ArrayRef<uint64_t> table, Simd index);
/// Applies `step` to `start` for as long as `again` holds.
Carried repeat(Several start, llvm::function_ref<Simd(Several)> again, llvm::function_ref<Carried(Several)> step);

} // namespace gradc::vector_math
