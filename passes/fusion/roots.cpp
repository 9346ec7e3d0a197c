#include "passes/fusion/roots.h"

#include "ir/analysis/access.h"
#include "passes/fusion/depths.h"

using namespace mlir;

namespace gradc {

/// An expression is computed again for each reader only up to this size, so code cannot grow exponentially.
constexpr int64_t cheapExpression = 6;
constexpr int64_t largestExpression = 48;

bool isGiven(Value value) {
  if (auto constant = value.getDefiningOp<ConstantOp>())
    return !constant.getValue().isSplat();
  return isa<BlockArgument>(value) || isa<ReadOp, EmptyOp>(value.getDefiningOp());
}

/// Whether `use` reads some element of its operand several times.
static bool repeats(OpOperand &use) {
  Operation *op = use.getOwner();
  return use.getOperandNumber() == 0 && isa<BroadcastOp, WindowOp, GatherOp>(op) &&
         (isa<GatherOp>(op) || product(shapeOf(op->getResult(0))) > product(shapeOf(use.get())));
}

namespace {

class RootChooser {
public:
  RootChooser(Block &block, const PassOptions &options) : block(block), options(options) {}

  llvm::MapVector<Operation *, int64_t> run() {
    for (Operation &op : block)
      placeOperands(&op);
    DenseSet<Value> shared = sharedValues();
    depths = depthsIn(block);
    llvm::MapVector<Operation *, int64_t> roots;
    for (Operation &op : block.without_terminator()) {
      if (op.getNumResults() == 1 && isGiven(op.getResult(0)))
        continue;
      Expression expression = measure(&op);
      if (mustBeRoot(&op) || isa<LoopOp>(op) || stored.contains(&op) || !worthInlining(&op, expression, shared)) {
        roots[&op] = expression.ops;
        if (expression.costly && op.hasTrait<Pointwise>())
          dear.insert(op.getResult(0));
      } else {
        inlined[op.getResult(0)] = expression;
      }
    }
    return roots;
  }

private:
  struct Expression {
    int64_t ops = 0;
    bool costly = false;
    /// The tensors in memory that it reads at its own size.
    llvm::SmallSetVector<Value, 2> streams;
    /// It reads nothing and is the same everywhere, so LLVM folds it.
    bool constant = true;
  };

  void copy(OpOperand &use) {
    OpBuilder builder(use.getOwner());
    use.set(CopyOp::create(builder, use.get().getLoc(), use.get()));
  }

  /// Has a kernel compute the operand, into memory if it is needed there.
  void compute(OpOperand &use) {
    if (isGiven(use.get()) || use.get().getDefiningOp<ConstantOp>())
      copy(use);
    else
      stored.insert(use.get().getDefiningOp());
  }

  void store(OpOperand &use) {
    if (!isGiven(use.get()))
      compute(use);
  }

  /// A contraction's inner loop only follows strides. It also takes halves as they are, on a GPU or as weights.
  bool contractionsCanDo(Operation *op) const {
    if (auto cast = dyn_cast_if_present<CastOp>(op))
      return (options.target.gpu || (options.target.multipliesInBf16 && stateBehind(viewed(cast.getInput())))) &&
             isHalf(cast.operand().dtype()) && cast.result().dtype() == DType::float32;
    return isa_and_present<View>(op) && !isa<PadOp>(op);
  }

  /// A depthwise convolution would spend more on finding a thin padding than on its many products.
  void storePaddingUnderWindows(Value factor) {
    constexpr int64_t fewestReads = 6;
    double reads = 1;
    for (Operation *view; contractionsCanDo(view = factor.getDefiningOp()); factor = view->getOperand(0))
      reads *= isa<WindowOp>(view) ? 1.0 * product(shapeOf(factor)) / product(shapeOf(view->getOperand(0))) : 1;
    auto pad = factor.getDefiningOp<PadOp>();
    if (pad && reads >= fewestReads && 3 * pad.result().numel() <= 4 * pad.operand().numel())
      stored.insert(pad);
  }

  void placeOperands(Operation *op) {
    if (isa<ContractOp>(op)) {
      for (OpOperand &operand : op->getOpOperands()) {
        OpOperand *use = &operand;
        while (contractionsCanDo(use->get().getDefiningOp()))
          use = &use->get().getDefiningOp()->getOpOperand(0);
        store(*use);
      }
    } else if (isa<MulOp>(op) && options.optimize && !options.target.gpu) {
      llvm::for_each(op->getOperands(), [&](Value factor) { storePaddingUnderWindows(factor); });
    } else if (isa<ScatterOp, InsertOp>(op)) {
      OpOperand &base = op->getOpOperand(0);
      if (!base.get().hasOneUse())
        copy(base);
      else if (!base.get().getDefiningOp<EmptyOp>())
        compute(base);
    } else if (isa<WriteOp>(op)) {
      // With its value a root, a write reads no state, so it can always wait for the state's readers.
      compute(op->getOpOperand(0));
    } else if (isa<YieldOp>(op)) {
      DenseSet<Value> yielded;
      for (OpOperand &use : op->getOpOperands()) {
        if (product(shapeOf(use.get())) == 0)
          continue;
        if (yielded.insert(use.get()).second)
          compute(use);
        else
          copy(use);
      }
    } else if (op->getNumRegions() > 0) {
      for (OpOperand &use : op->getOpOperands())
        store(use);
    }
  }

  /// The values of which some element is read twice, directly or through views.
  DenseSet<Value> sharedValues() {
    DenseSet<Value> shared;
    for (Operation &op : llvm::reverse(block)) {
      for (OpOperand &use : op.getOpOperands()) {
        bool sharedView = isa<View>(op) && !stored.contains(&op) && shared.contains(op.getResult(0));
        bool oneReader = use.get().hasOneUse() || llvm::all_equal(use.get().getUsers());
        if (sharedView || repeats(use) || !oneReader || (!use.get().hasOneUse() && !op.hasTrait<Pointwise>()))
          shared.insert(use.get());
        if (isa<WindowOp>(op) ? repeats(use) : sharedView && overlapped.contains(op.getResult(0)))
          overlapped.insert(use.get());
      }
    }
    return shared;
  }

  /// The derivative of an activation is best kept from the forward pass as one tensor, and not as its several parts.
  bool gathersForLater(Operation *op, const Expression &expression) const {
    return expression.streams.size() > 1 &&
           llvm::any_of(expression.streams, [&](Value stream) { return dear.contains(stream); }) &&
           llvm::all_of(op->getUsers(), [&](Operation *user) { return depths.lookup(user) > depths.lookup(op); });
  }

  Expression measure(Operation *op) {
    Expression whole{!isa<View, ConstantOp>(op) || isa<PadOp>(op), op->hasTrait<Costly>() || isa<GatherOp>(op)};
    whole.constant = !isa<IotaOp, PadOp>(op);
    for (OpOperand &use : op->getOpOperands()) {
      auto part = inlined.find(use.get());
      if (part == inlined.end()) {
        whole.constant = false;
        whole.streams.insert(use.get());
      } else {
        whole.constant &= part->second.constant;
        whole.ops += part->second.ops;
        whole.costly |= part->second.costly && !part->second.constant;
        whole.streams.insert_range(part->second.streams);
      }
      if (repeats(use) && !isa<WindowOp>(op))
        whole.streams.clear();
    }
    return whole;
  }

  bool worthInlining(Operation *op, const Expression &expression, const DenseSet<Value> &shared) const {
    if (isa<View, IotaOp, ConstantOp>(op))
      return true;
    if (!options.optimize)
      return false;
    if (!expression.constant && overlapped.contains(op->getResult(0)))
      return false;
    if (expression.constant)
      return expression.ops <= cheapExpression;
    if (!shared.contains(op->getResult(0)))
      return expression.ops < largestExpression && !gathersForLater(op, expression);
    return expression.ops <= cheapExpression && !expression.costly && expression.streams.size() <= 1;
  }

  Block &block;
  const PassOptions &options;
  DenseSet<Operation *> stored;
  /// What windows read so often that no op is cheap enough to repeat.
  DenseSet<Value> overlapped;
  DenseMap<Value, Expression> inlined;
  /// The pointwise roots that are too costly to compute again.
  DenseSet<Value> dear;
  Depths depths;
};

} // namespace

llvm::MapVector<Operation *, int64_t> chooseRoots(Block &block, const PassOptions &options) {
  return RootChooser(block, options).run();
}

} // namespace gradc
