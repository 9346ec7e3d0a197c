// Folds, shares common values and computes before broadcasting. No result changes by a bit.
#include "ir/primitives.h"
#include "passes/passes.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include <set>

using namespace mlir;

namespace gradc {

/// f(broadcast(a), broadcast(b)) becomes broadcast(f(a, b)), over the dimensions that either varies along.
static Tensor sinkBroadcasts(Operation *op) {
  if (!op->hasTrait<Pointwise>())
    return {};
  Tensor result = op->getResult(0);
  std::set<int64_t> varying;
  for (Tensor operand : op->getOperands()) {
    if (auto broadcast = operand.value().getDefiningOp<BroadcastOp>())
      varying.insert(broadcast.getDims().begin(), broadcast.getDims().end());
    else if (!operand.splat())
      return {};
  }
  Shape dims(varying.begin(), varying.end());
  Shape shape(llvm::map_range(dims, [&](int64_t dim) { return result.size(dim); }));
  if (product(shape) == result.numel())
    return {};

  IRMapping narrow;
  for (Tensor operand : op->getOperands()) {
    Tensor small;
    if (auto broadcast = operand.value().getDefiningOp<BroadcastOp>()) {
      Shape places(llvm::map_range(broadcast.getDims(), [&](int64_t dim) { return llvm::find(dims, dim) - dims.begin(); }));
      small = places.size() == dims.size() ? broadcast.operand() : prim::broadcast(broadcast.getInput(), shape, places);
    } else {
      DenseElementsAttr splat = operand.value().getDefiningOp<ConstantOp>().getValue();
      small = prim::constant(splat.resizeSplat(prim::tensorType(shape, operand.dtype())));
    }
    narrow.map(operand.value(), small.value());
  }
  Value computed = Scope::current().builder.clone(*op, narrow)->getResult(0);
  computed.setType(prim::tensorType(shape, result.dtype()));
  return prim::broadcast(computed, result.shape(), dims);
}

/// Dividing by a power of two is multiplying by its inverse.
static Tensor multiplyByInverse(Operation *op) {
  APFloat divisor(0.0), inverse(0.0);
  if (!isa<DivOp>(op) || !matchPattern(op->getOperand(1), m_ConstantFloat(&divisor)) ||
      !divisor.getExactInverse(&inverse))
    return {};
  Tensor dividend = op->getOperand(0);
  return prim::apply<MulOp>(dividend, prim::full(dividend.shape(), inverse.convertToDouble(), dividend.dtype()));
}

static void fold(ModuleOp module) {
  GreedyRewriteConfig config;
  config.setUseTopDownTraversal().setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled);
  (void)applyPatternsGreedily(module, FrozenRewritePatternSet(), config);
}

static void eraseRepeatedAsserts(ModuleOp module) {
  DenseSet<Value> asserted;
  module.walk([&](AssertOp op) {
    if (!asserted.insert(op.getHolds()).second)
      op.erase();
  });
}

LogicalResult simplify(ModuleOp module, const PassOptions &options) {
  if (!options.optimize)
    return success();
  fold(module);
  rewriteOps(module, [](Operation *op) {
    Tensor sunk = sinkBroadcasts(op);
    return sunk ? sunk : multiplyByInverse(op);
  });
  fold(module);
  IRRewriter rewriter(module.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, module);
  eraseRepeatedAsserts(module);
  return success();
}

} // namespace gradc
