#include "ir/graph/tensor.h"

#include "ir/graph/dialect.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace gradc {

Type elementType(MLIRContext *context, DType dtype) {
  Builder builder(context);
  switch (dtype) {
  case DType::float32: return builder.getF32Type();
  case DType::float64: return builder.getF64Type();
  case DType::float16: return builder.getF16Type();
  case DType::bfloat16: return builder.getBF16Type();
  case DType::uint8: return builder.getIntegerType(8, /*isSigned=*/false);
  case DType::boolean: return builder.getI1Type();
  default: return builder.getIntegerType(8 * abi::sizeOf(dtype));
  }
}

DType dtypeOf(Type type) {
  type = getElementTypeOrSelf(type);
  bool isInteger = type.isInteger();
  switch (type.getIntOrFloatBitWidth()) {
  case 1: return DType::boolean;
  case 8: return type.isUnsignedInteger() ? DType::uint8 : DType::int8;
  case 16: return isInteger ? DType::int16 : type.isF16() ? DType::float16 : DType::bfloat16;
  case 32: return isInteger ? DType::int32 : DType::float32;
  default: return isInteger ? DType::int64 : DType::float64;
  }
}

static thread_local Scope *innermostScope = nullptr;

Scope::Scope(OpBuilder &builder, Location location)
    : builder(builder), location(location), outer(std::exchange(innermostScope, this)) {}

Scope::~Scope() { innermostScope = outer; }

Scope &Scope::current() {
  if (!innermostScope)
    throw UserError("error: a tensor was made while no graph was being built");
  return *innermostScope;
}

Value Tensor::makeNumber(double number) {
  auto type = RankedTensorType::get({}, Scope::current().builder.getF64Type());
  return build<ConstantOp>(type, DenseElementsAttr::get(type, number));
}

Value Tensor::makeNumber(int64_t number, DType dtype) {
  Type element = elementType(Scope::current().builder.getContext(), dtype);
  auto type = RankedTensorType::get({}, element);
  return build<ConstantOp>(type, DenseElementsAttr::get(type, APInt(element.getIntOrFloatBitWidth(), number)));
}

std::optional<double> Tensor::splat() const {
  SplatElementsAttr constant;
  if (!matchPattern(ssa, m_Constant(&constant)))
    return std::nullopt;
  if (isFloat(dtype()))
    return constant.getSplatValue<APFloat>().convertToDouble();
  return constant.getSplatValue<APInt>().roundToDouble(dtype() != DType::uint8 && dtype() != DType::boolean);
}

std::string Tensor::str() const {
  return llvm::formatv("{0}[{1}]", abi::nameOf(dtype()), llvm::iterator_range(type().getShape()));
}

} // namespace gradc
