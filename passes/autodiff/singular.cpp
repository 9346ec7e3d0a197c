// In forward mode a tangent of zero meets every slope, and where that is infinite the NaN spreads to all that follows.
// Here such a zero stays zero. Only the slope is replaced, and only there, so higher derivatives are still right.
#include "ir/ops/support/ops.h"
#include "passes/autodiff/autodiff.h"

#include <cmath>

using namespace mlir;

namespace gradc::autodiff {
namespace {

bool isNonzeroConstant(Value value) {
  std::optional<double> number = uniformValue(value);
  return number && *number != 0;
}

/// Whether finite operands of ordinary size can give the op a result or a slope that is not finite.
bool isSingular(Operation *op) {
  if (isa<DivOp, RemOp>(op))
    return !isNonzeroConstant(op->getOperand(1));
  if (auto constant = dyn_cast<ConstantOp>(op))
    return !std::isfinite(constant.result().splat().value_or(0));
  if (auto standardize = dyn_cast<StandardizeOp>(op))
    return standardize.getEps().isZero();
  return isa<SqrtOp, PowOp, ExpOp, Exp2Op, Expm1Op, LogOp, Log2Op, Log10Op, Log1pOp, AsinOp, AcosOp, SinhOp, CoshOp,
             AcoshOp, AtanhOp>(op);
}

} // namespace

std::optional<double> uniformValue(Value value) {
  while (isa_and_present<BroadcastOp, ReshapeOp, CastOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return Tensor(value).splat();
}

void addSingular(Block &block, ValueSet &values) {
  block.walk([&](Operation *op) {
    if (isSingular(op))
      values.insert_range(op->getResults());
  });
  addDependents(block, values);
}

void keepZeroTangents(Block &block, Value tangent, const ValueSet &singular, function_ref<bool(Operation *)> picks) {
  ValueSet tangents{tangent};
  addDependents(block, tangents);
  block.walk([&](Operation *op) {
    if (!isa<MulOp, DivOp, ContractOp, ConvolveOp>(op) || !picks(op) ||
        tangents.contains(op->getOperand(0)) == tangents.contains(op->getOperand(1)))
      return;
    OpOperand &factor = op->getOpOperand(tangents.contains(op->getOperand(0)));
    if (isa<DivOp>(op) ? isNonzeroConstant(factor.get()) : !singular.contains(factor.get()))
      return;
    OpBuilder builder(op);
    Scope scope(builder, op->getLoc());
    Tensor slope = factor.get(), moving = op->getOperand(1 - factor.getOperandNumber());
    if (isa<DivOp>(op))
      slope = where((moving == 0) & ~(abs(slope) > 0), 1, slope);
    else if (isa<MulOp>(op))
      slope = where((moving == 0) & ~isfinite(slope), 0, slope);
    else
      slope = where(isfinite(slope), slope, 0);
    factor.set(slope.value());
  });
}

} // namespace gradc::autodiff
