// The kernel dialect. Its op and its attributes are described in the .td files beside this one.
#pragma once

#include "ir/graph/dialect.h"

#include "ir/kernel/dialect.h.inc"
#include "ir/kernel/enums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "ir/kernel/attributes.h.inc"
#define GET_OP_CLASSES
#include "ir/kernel/ops.h.inc"

namespace gradc {

/// The attribute of this type that is attached to `op`, or null.
template <typename Attr>
Attr attached(mlir::Operation *op) {
  return mlir::dyn_cast_if_present<Attr>(op->getDiscardableAttr(Attr::name));
}

template <typename Attr, typename... Parameters>
void attach(mlir::Operation *op, Parameters &&...parameters) {
  op->setDiscardableAttr(Attr::name, Attr::get(op->getContext(), std::forward<Parameters>(parameters)...));
}

template <typename... Attrs>
void detach(mlir::Operation *op) {
  (op->removeDiscardableAttr(Attrs::name), ...);
}

inline bool isRoot(mlir::Operation *op) { return attached<AxesAttr>(op) != nullptr; }

inline bool isParallelLoop(mlir::Operation *op) {
  auto loop = mlir::dyn_cast<LoopOp>(op);
  return loop && loop.getParallel();
}

inline bool isInParallelLoop(mlir::Operation *op) {
  auto loop = op->getParentOfType<LoopOp>();
  return loop && (loop.getParallel() || isInParallelLoop(loop));
}

/// The op that computes a result of a kernel.
inline mlir::Operation *rootOf(mlir::OpResult result) {
  return result.getOwner()->getRegion(0).front().getTerminator()->getOperand(result.getResultNumber()).getDefiningOp();
}

/// How many tasks a CPU's kernel or parallel loop is cut into, or how many blocks a GPU's kernel has. It is zero for
/// any other op, and before the kernels are scheduled.
int64_t tasksOf(mlir::Operation *op);

/// The kernels and parallel loops of `entry`, in the order in which they run.
std::vector<mlir::Operation *> kernelsOf(EntryOp entry);
void numberKernels(EntryOp entry);

} // namespace gradc
