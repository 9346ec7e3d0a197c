#include "passes/passes.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace gradc {

void rewriteOps(Operation *top, function_ref<Tensor(Operation *)> rewrite) {
  for (Region &region : top->getRegions()) {
    for (Operation *op = &region.front().front(); op;) {
      Operation *before = op->getPrevNode();
      OpBuilder builder(op);
      Scope scope(builder, op->getLoc());
      if (Tensor replacement = rewrite(op)) {
        op->getResult(0).replaceAllUsesWith(replacement.value());
        op->erase();
        op = before ? before->getNextNode() : &region.front().front();
      } else {
        rewriteOps(op, rewrite);
        op = op->getNextNode();
      }
    }
  }
}

Tensor inserted(ValueRange pieces, int64_t dim, RankedTensorType type) {
  if (pieces.size() == 1)
    return pieces[0];
  Value joined = build<EmptyOp>(type);
  Shape starts(type.getRank(), 0);
  for (Value piece : pieces) {
    joined = build<InsertOp>(type, joined, piece, starts);
    starts[dim] += shapeOf(piece)[dim];
  }
  return joined;
}

Tensor withOperands(Operation *op, ArrayRef<Tensor> operands, Dims shape) {
  Operation *copy = Scope::current().builder.clone(*op);
  copy->setOperands(llvm::map_to_vector(operands, [](Tensor operand) { return operand.value(); }));
  copy->getResult(0).setType(cast<RankedTensorType>(op->getResult(0).getType()).clone(shape));
  return copy->getResult(0);
}

Tensor redoViews(Tensor value) {
  Operation *view = value.value().getDefiningOp<View>();
  return view ? withOperands(view, redoViews(view->getOperand(0)), value.shape()) : value;
}

void eraseDeadOps(Operation *top) {
  top->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->getNumResults() > 0 && isOpTriviallyDead(op))
      op->erase();
  });
}

} // namespace gradc
