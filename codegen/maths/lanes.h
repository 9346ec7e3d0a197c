// A scalar or a vector in the code being generated, with operators, so that an algorithm reads like its formula and
// serves every precision and length.
#pragma once

#include "codegen/target.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "mlir/IR/TypeUtilities.h"

namespace gradc::maths {

/// Numbers for float32, and their counterparts for float64.
struct Coefficients {
  std::vector<double> float32, float64;
};

struct Operand;

class Lanes {
public:
  Lanes(mlir::ImplicitLocOpBuilder &builder, const Target &target, mlir::Value value)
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
  Lanes with(mlir::Value other) const { return {*builder, *target, other}; }
  /// `operand`, where a number takes this type.
  Lanes like(const Operand &operand) const;
  /// As many lanes of another element type.
  mlir::Type typeWith(mlir::Type element) const;

  /// An op on this and `others`, whose result type follows from them.
  template <typename Op, typename... Others>
  Lanes apply(const Others &...others) const {
    return with(Op::create(*builder, value, like(others).value...));
  }
  template <typename Op>
  Lanes convert(mlir::Type element) const {
    return element == this->element() ? *this : with(Op::create(*builder, typeWith(element), value));
  }
  /// The same bits as an integer, and back.
  Lanes bits() const { return convert<mlir::arith::BitcastOp>(builder->getIntegerType(width())); }
  Lanes asFloat() const;

  mlir::ImplicitLocOpBuilder *builder;
  const Target *target;
  mlir::Value value;
};

using Several = llvm::ArrayRef<Lanes>;
using Carried = llvm::SmallVector<Lanes, 2>;

/// Lanes, or a number for all of them.
struct Operand {
  Operand(Lanes lanes) : content(lanes) {}
  Operand(double number) : content(number) {}
  Operand(std::integral auto number) : content(static_cast<int64_t>(number)) {}
  std::variant<Lanes, double, int64_t> content;
};

// Of each pair of operands, one at least is Lanes. Integers are signed, but `>>` shifts zeros in.
Lanes operator-(Lanes a);
Lanes operator+(Operand a, Operand b);
Lanes operator-(Operand a, Operand b);
Lanes operator*(Operand a, Operand b);
Lanes operator/(Operand a, Operand b);
Lanes operator&(Operand a, Operand b);
Lanes operator|(Operand a, Operand b);
Lanes operator^(Operand a, Operand b);
Lanes operator<<(Operand a, Operand b);
Lanes operator>>(Operand a, Operand b);
Lanes operator~(Lanes a);
Lanes operator<(Operand a, Operand b);
Lanes operator<=(Operand a, Operand b);
Lanes operator>(Operand a, Operand b);
Lanes operator>=(Operand a, Operand b);
Lanes operator==(Operand a, Operand b);
Lanes operator!=(Operand a, Operand b);
Lanes select(Lanes condition, Operand a, Operand b);

Lanes abs(Lanes x);
Lanes copySign(Lanes magnitude, Lanes sign);
/// A tie goes to the even number.
Lanes round(Lanes x);
Lanes floor(Lanes x);
/// These keep a NaN in `x`, and take one instruction.
inline Lanes atMost(Lanes x, Operand limit) { return select(limit < x, limit, x); }
inline Lanes atLeast(Lanes x, Operand limit) { return select(limit > x, limit, x); }
/// `a * b + c`, in one rounding if the target can.
Lanes multiplyAdd(Lanes a, Operand b, Operand c);
Lanes polynomial(Lanes x, const Coefficients &coefficients);

/// Calls "llvm.x86.avx512.mask.`name`" on `operands` and `immediates`, one register at a time.
Lanes avx512(llvm::StringRef name, Several operands, llvm::ArrayRef<int> immediates = {});

/// `usual`, but `scalar(operands)` in the lanes where `rare` holds. It costs a branch when there are none.
Lanes exceptWhere(Lanes rare, Lanes usual, Several operands, llvm::function_ref<Lanes(Several)> scalar);

// These two take scalars.
Lanes lookUp(llvm::ArrayRef<uint64_t> table, Lanes index);
/// Applies `step` to `start` for as long as `again` holds.
Carried repeat(Several start, llvm::function_ref<Lanes(Several)> again, llvm::function_ref<Carried(Several)> step);

} // namespace gradc::maths
