#include "codegen/common/reduction.h"

#include "ir/graph/primitives.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace gradc {

Value identityOf(LoopBuilder &b, const Nest::Node &reduction, Lanes lanes) {
  TypedAttr identity = prim::identityOf(reduction.combiner, elementType(b.getContext(), reduction.dtype));
  return b.splat(b.elements.constant(identity), lanes);
}

Value accumulate(LoopBuilder &b, const Nest &nest, Point &point, int reduction, Value total) {
  const Nest::Node &node = nest.nodes[reduction], &term = nest.nodes[node.operands[0]];
  Lanes lanes = point.lanes();
  auto vector = dyn_cast<VectorType>(total.getType());
  if (vector && lanes.active < vector.getNumElements()) {
    Value terms = point.vector(node.operands[0]);
    Value padded = b.shuffle(terms, identityOf(b, node, lanes), vector.getNumElements(),
                             [&](int64_t lane) { return lane < lanes.active ? lane : lanes.width; });
    return b.elements.combine(node.combiner, node.dtype, total, padded);
  }
  if (node.combiner == Combiner::add && isa_and_present<MulOp>(term.op) && !term.root) {
    Value left = point.vector(term.operands[0]);
    return b.elements.multiplyAdd(node.dtype, left, point.vector(term.operands[1]), total);
  }
  return b.elements.combine(node.combiner, node.dtype, total, point.vector(node.operands[0]));
}

Value acrossLanes(LoopBuilder &b, const Nest::Node &reduction, Values totals, int64_t left) {
  auto vector = dyn_cast<VectorType>(totals[0].getType());
  if (!vector)
    return totals[0];
  // Each vector holds `width / each` totals of `each` lanes.
  for (int64_t width = vector.getNumElements(), each = width; each > left || totals.size() > 1;) {
    int64_t kept = std::max(each / 2, left), sources = totals.size() > 1 ? 2 : 1;
    width = width * sources / each * kept;
    for (size_t next = 0; next < totals.size(); next += sources) {
      auto part = [&](int64_t first) -> Value {
        if (width == 1)
          return vector::ExtractOp::create(b, totals[0], first);
        return b.shuffle(totals[next], totals[next + sources - 1], width,
                         [&](int64_t lane) { return lane / kept * each + lane % kept + first; });
      };
      Value low = part(0);
      totals[next / sources] =
          kept == each ? low : b.elements.combine(reduction.combiner, reduction.dtype, low, part(kept));
    }
    totals.truncate(totals.size() / sources);
    each = kept;
  }
  return totals[0];
}

} // namespace gradc
