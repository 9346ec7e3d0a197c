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
  Value joined = build<EmptyOp>(type);
  Shape starts(type.getRank(), 0);
  for (Value piece : pieces) {
    joined = build<InsertOp>(type, joined, piece, starts);
    starts[dim] += shapeOf(piece)[dim];
  }
  return joined;
}

void eraseDeadOps(Operation *top) {
  top->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->getNumResults() > 0 && isOpTriviallyDead(op))
      op->erase();
  });
}

} // namespace gradc
