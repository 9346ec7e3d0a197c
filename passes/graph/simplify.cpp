// Folds, shares common values and computes before broadcasting. No result changes by a bit, but for the sign of a
// zero that padding would have been added to, and the order in which a lookup's gradient joins a sum.
#include "ir/analysis/access.h"
#include "ir/graph/primitives.h"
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
      Shape places(
          llvm::map_range(broadcast.getDims(), [&](int64_t dim) { return llvm::find(dims, dim) - dims.begin(); }));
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

/// A contraction can give its result in any order, and the order that its reader wants guides the choice of layouts.
static Tensor contractTransposed(Operation *op) {
  auto transpose = dyn_cast<TransposeOp>(op);
  auto contract = transpose ? transpose.getInput().getDefiningOp<ContractOp>() : nullptr;
  if (!contract || !contract->hasOneUse())
    return {};
  Equation equation = Equation::parse(contract.getEquation());
  std::string letters = std::exchange(equation.result, {});
  for (int64_t dim : transpose.getPermutation())
    equation.result += letters[dim];
  Scope scope(Scope::current().builder, contract.getLoc());
  return prim::contract(equation, contract.getLhs(), contract.getRhs());
}

/// The gradient of a split is a sum of padded pieces. Where they fill it, each can be written in its own place.
static Tensor insertPadded(Operation *op) {
  if (!isa<AddOp>(op))
    return {};
  constexpr int64_t smallestPiece = 256;
  SmallVector<PadOp> pads;
  for (SmallVector<Value> terms(op->getOperands()); !terms.empty();) {
    Value term = terms.pop_back_val();
    auto pad = term.getDefiningOp<PadOp>();
    if (term.getDefiningOp<AddOp>() && term.hasOneUse())
      llvm::append_range(terms, term.getDefiningOp()->getOperands());
    else if (pad && (viewed(term).getDefiningOp<ContractOp>() || pad.operand().numel() >= smallestPiece) &&
             llvm::count(pad.getSteps(), 1) == pad.getSteps().size() &&
             pad.getFill() == prim::elementAttr(pad.getType().getElementType(), 0))
      pads.push_back(pad);
    else
      return {};
  }
  llvm::sort(pads, [](PadOp a, PadOp b) { return std::ranges::lexicographical_compare(a.getStarts(), b.getStarts()); });
  Tensor whole = op->getResult(0);
  int64_t dim = llvm::find_if(pads.back().getStarts(), std::identity()) - pads.back().getStarts().begin(), end = 0;
  for (PadOp pad : pads) {
    if (dim == whole.rank() || pad.getStarts()[dim] != end ||
        pad.operand().numel() != whole.numel() / whole.size(dim) * pad.operand().size(dim))
      return {};
    end += pad.operand().size(dim);
  }
  auto pieces = llvm::map_to_vector(pads, [](PadOp pad) -> Value { return pad.getInput(); });
  return end == whole.size(dim) ? inserted(pieces, dim, whole.type()) : Tensor();
}

/// A table's gradient goes straight into the sum of its other gradients, and not into zeros of its own.
static Tensor scatterIntoSum(Operation *op) {
  for (OpOperand &use : isa<AddOp>(op) ? op->getOpOperands() : MutableArrayRef<OpOperand>()) {
    auto scatter = use.get().getDefiningOp<ScatterOp>();
    if (scatter && scatter->hasOneUse() && scatter.getCombiner() == Combiner::add && scatter.operand(0).splat() == 0) {
      Scope scope(Scope::current().builder, scatter.getLoc());
      return prim::scatter(Combiner::add, op->getOperand(1 - use.getOperandNumber()), scatter.getUpdates(),
                           SmallVector<Tensor>(scatter.getIndices()), scatter.getDims());
    }
  }
  return {};
}

static void foldAndShare(ModuleOp module) {
  GreedyRewriteConfig config;
  config.setUseTopDownTraversal().setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled);
  (void)applyPatternsGreedily(module, FrozenRewritePatternSet(), config);
  IRRewriter rewriter(module.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, module);
}

static void eraseRepeatedAsserts(ModuleOp module) {
  DenseSet<Value> asserted;
  module.walk([&](AssertOp op) {
    if (!asserted.insert(op.getHolds()).second)
      op.erase();
  });
}

void simplify(ModuleOp module, const PassOptions &options) {
  if (!options.optimize)
    return;
  foldAndShare(module);
  rewriteOps(module, [](Operation *op) {
    for (auto rule : {sinkBroadcasts, multiplyByInverse, contractTransposed, insertPadded, scatterIntoSum})
      if (Tensor simpler = rule(op))
        return simpler;
    return Tensor();
  });
  foldAndShare(module);
  eraseRepeatedAsserts(module);
}

} // namespace gradc
