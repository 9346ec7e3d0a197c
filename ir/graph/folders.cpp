// Folds that are exact for every input, NaN and signed zeros included.
#include "ir/graph/dialect.h"
#include "ir/graph/primitives.h"

#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;

namespace gradc {

static bool isSplatOf(Attribute constant, double value) {
  auto splat = dyn_cast_if_present<SplatElementsAttr>(constant);
  return splat && splat.getSplatValue<Attribute>() == prim::elementAttr(splat.getElementType(), value);
}

/// A view of a splat is a splat, and a view that moves nothing is its operand.
static OpFoldResult foldView(Operation *view, Attribute constant, bool keepsOrder) {
  auto type = cast<ShapedType>(view->getResult(0).getType());
  if (keepsOrder && view->getOperand(0).getType() == type)
    return view->getOperand(0);
  auto splat = dyn_cast_if_present<SplatElementsAttr>(constant);
  return splat ? splat.resizeSplat(type) : Attribute();
}

static bool allOnes(Dims steps) { return llvm::count(steps, 1) == steps.size(); }

OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

OpFoldResult AddOp::fold(FoldAdaptor operands) { return isSplatOf(operands.getRhs(), -0.0) ? getLhs() : Value(); }
OpFoldResult SubOp::fold(FoldAdaptor operands) { return isSplatOf(operands.getRhs(), 0) ? getLhs() : Value(); }
OpFoldResult MulOp::fold(FoldAdaptor operands) { return isSplatOf(operands.getRhs(), 1) ? getLhs() : Value(); }
OpFoldResult DivOp::fold(FoldAdaptor operands) { return isSplatOf(operands.getRhs(), 1) ? getLhs() : Value(); }

OpFoldResult SelectOp::fold(FoldAdaptor operands) {
  if (isSplatOf(operands.getCondition(), 1) || getIfTrue() == getIfFalse())
    return getIfTrue();
  return isSplatOf(operands.getCondition(), 0) ? getIfFalse() : Value();
}

OpFoldResult CastOp::fold(FoldAdaptor) {
  if (getInput().getType() == getType())
    return getInput();
  std::optional<double> value = operand().splat();
  if (!value)
    return {};
  // Only where going through a double rounds once and wraps nothing; the generated code handles the rest.
  DType from = operand().dtype(), to = result().dtype();
  bool fitsAnyInteger = *value >= 0 && *value <= 127 && *value == std::floor(*value);
  bool roundsOnce = isFloat(to) && (isFloat(from) || std::abs(*value) < 0x1p53) &&
                    (!isHalf(to) || static_cast<float>(*value) == *value);
  if (!fitsAnyInteger && !roundsOnce)
    return {};
  return DenseElementsAttr::get(getType(), Attribute(prim::elementAttr(getType().getElementType(), *value)));
}

OpFoldResult CheckOp::fold(FoldAdaptor operands) {
  return isSplatOf(operands.getHolds(), 1) || operand(1).numel() == 0 ? getInput() : Value();
}

OpFoldResult BroadcastOp::fold(FoldAdaptor operands) {
  if (auto inner = getInput().getDefiningOp<BroadcastOp>()) {
    setDims(Shape(llvm::map_range(inner.getDims(), [&](int64_t dim) { return getDims()[dim]; })));
    getInputMutable().assign(inner.getInput());
    return getResult();
  }
  return foldView(*this, operands.getInput(), true);
}

OpFoldResult TransposeOp::fold(FoldAdaptor operands) {
  if (auto inner = getInput().getDefiningOp<TransposeOp>()) {
    setPermutation(Shape(llvm::map_range(getPermutation(), [&](int64_t dim) { return inner.getPermutation()[dim]; })));
    getInputMutable().assign(inner.getInput());
    return getResult();
  }
  return foldView(*this, operands.getInput(), llvm::is_sorted(getPermutation()));
}

OpFoldResult ReshapeOp::fold(FoldAdaptor operands) {
  if (auto inner = getInput().getDefiningOp<ReshapeOp>()) {
    getInputMutable().assign(inner.getInput());
    return getResult();
  }
  return foldView(*this, operands.getInput(), true);
}

OpFoldResult SliceOp::fold(FoldAdaptor operands) { return foldView(*this, operands.getInput(), allOnes(getSteps())); }
OpFoldResult WindowOp::fold(FoldAdaptor operands) { return foldView(*this, operands.getInput(), false); }

OpFoldResult PadOp::fold(FoldAdaptor operands) {
  auto splat = dyn_cast_if_present<SplatElementsAttr>(operands.getInput());
  if (operand().numel() == 0 || (splat && splat.getSplatValue<Attribute>() == getFill()))
    return DenseElementsAttr::get(getType(), Attribute(getFill()));
  return foldView(*this, nullptr, true);
}

OpFoldResult ConcatOp::fold(FoldAdaptor) { return getInputs().size() == 1 ? getInputs()[0] : Value(); }

OpFoldResult ReduceOp::fold(FoldAdaptor) {
  if (getDims().empty())
    return getInput();
  if (operand().numel() == 0)
    return DenseElementsAttr::get(getType(), Attribute(prim::identityOf(getCombiner(), getType().getElementType())));
  return {};
}

} // namespace gradc
