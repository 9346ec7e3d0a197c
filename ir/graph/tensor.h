// The handle that ops, gradient rules and users compute with, and the place where new ops go.
#pragma once

#include "ir/graph/error.h"
#include "runtime/abi/types.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"

#include <concepts>

namespace gradc {

using abi::DType;
using Shape = llvm::SmallVector<int64_t, 6>;
using Dims = llvm::ArrayRef<int64_t>;

/// The most elements that a tensor may have, which keeps every offset far from overflow.
constexpr int64_t maxElements = int64_t{1} << 40;

constexpr bool isFloat(DType dtype) { return dtype <= DType::bfloat16; }
constexpr bool isHalf(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }
mlir::Type elementType(mlir::MLIRContext *context, DType dtype);
/// Takes a tensor type or an element type.
DType dtypeOf(mlir::Type type);
inline Dims shapeOf(mlir::Value value) { return mlir::cast<mlir::ShapedType>(value.getType()).getShape(); }
inline int64_t product(Dims sizes) { return llvm::product_of(sizes); }

/// While a Scope lives, the ops that this thread builds go to its builder and get its location. Scopes nest.
class Scope {
public:
  Scope(mlir::OpBuilder &builder, mlir::Location location);
  ~Scope();
  Scope(const Scope &) = delete;
  Scope &operator=(const Scope &) = delete;

  static Scope &current();

  mlir::OpBuilder &builder;
  mlir::Location location;

private:
  Scope *outer;
};

/// Builds an op in the current scope.
template <typename Op, typename... Args>
Op build(Args &&...args) {
  Scope &scope = Scope::current();
  return Op::create(scope.builder, scope.location, std::forward<Args>(args)...);
}

/// Rejects the node that is being built. `format` is llvm::formatv's.
template <typename... Args>
[[noreturn]] void fail(const char *format, Args &&...args) {
  throw UserError(errorMessage(Scope::current().location, llvm::formatv(format, std::forward<Args>(args)...).str()));
}

class Tensor {
public:
  /// No tensor: PyTorch's None, or a gradient of zero.
  Tensor() = default;
  template <std::convertible_to<mlir::Value> T>
  Tensor(T value) : ssa(value) {}
  /// A Python number: a bool, int64 or float64 constant that yields to tensors in type promotion.
  template <typename T>
    requires std::is_arithmetic_v<T>
  Tensor(T number) : weak(true) {
    if constexpr (std::is_floating_point_v<T>)
      ssa = makeNumber(static_cast<double>(number));
    else
      ssa = makeNumber(static_cast<int64_t>(number), std::is_same_v<T, bool> ? DType::boolean : DType::int64);
  }

  explicit operator bool() const { return static_cast<bool>(ssa); }
  mlir::Value value() const { return ssa; }
  mlir::RankedTensorType type() const { return mlir::cast<mlir::RankedTensorType>(ssa.getType()); }
  DType dtype() const { return dtypeOf(ssa.getType()); }
  Shape shape() const { return Shape(shapeOf(ssa)); }
  int64_t rank() const { return type().getRank(); }
  /// A negative `dim` counts from the end.
  int64_t size(int64_t dim) const { return type().getDimSize(dim < 0 ? dim + rank() : dim); }
  int64_t numel() const { return type().getNumElements(); }
  bool isNumber() const { return weak; }
  /// The value of every element, if this is a constant with only one.
  std::optional<double> splat() const;
  /// As in "float32[10, 16]".
  std::string str() const;

private:
  static mlir::Value makeNumber(double number);
  static mlir::Value makeNumber(int64_t number, DType dtype);

  mlir::Value ssa;
  bool weak = false;
};

} // namespace gradc

/// Lets `fail` print a tensor's type.
template <>
struct llvm::format_provider<gradc::Tensor> {
  static void format(const gradc::Tensor &tensor, raw_ostream &out, StringRef) { out << tensor.str(); }
};
