// What a root of a kernel iterates over, and where it reads the tensors that are in memory.
#pragma once

#include "ir/kernel/dialect.h"

namespace gradc {

/// What a letter of a contraction's equation stands in: all three parts, one operand and the result, or both operands.
enum class LabelRole { batch, lhs, rhs, summed };

struct Label {
  char letter;
  int64_t size;
  LabelRole role;
};

/// The result's labels in order, then the summed ones.
llvm::SmallVector<Label> labelsOf(ContractOp contract);

/// What lies under the views of `value`.
mlir::Value viewed(mlir::Value value);
/// What a contraction loads for `factor`: that which lies under its views, and under a cast from a half to float32.
mlir::Value loadedFor(mlir::Value factor);
/// The operand that `value` stands for, if it is the argument of a kernel or a loop's invariant. Otherwise null.
mlir::Value passedAs(mlir::Value value);
/// The read of state that `value` is or stands for, or null.
ReadOp stateBehind(mlir::Value value);

/// Whether `op` is an assert, or has one inside.
bool holdsAssert(mlir::Operation *op);
/// The first kernel of an entry point's body that writes state. Fusion has put every assert before it.
mlir::Block::iterator firstWrite(mlir::Block &body);
/// The kernels of `entry` that must do nothing once an assert has failed.
llvm::DenseSet<mlir::Operation *> guardedKernels(EntryOp entry);

/// The points that `root` runs over. A contraction's summed labels are not among them.
Dims iterationShape(mlir::Operation *root);
/// The dimensions of that shape along which `root` must go in order.
Shape innerDims(mlir::Operation *root);
/// The element of its result that `root` gives at `point`.
Indices resultIndex(mlir::Operation *root, const Indices &point);

/// Whether `op` cannot be computed one element at a time, wherever that is read.
inline bool mustBeRoot(mlir::Operation *op) {
  return mlir::isa<ReduceOp, ScanOp, ContractOp, ScatterOp, InsertOp, CopyOp, WriteOp, AssertOp>(op);
}
/// Within a kernel, whether `value` is there already, and is not computed by each reader.
inline bool isRootOrOperand(mlir::Value value) { return !value.getDefiningOp() || isRoot(value.getDefiningOp()); }
/// The point of `root` at which its kernel's axes are `axes`.
Indices pointOf(mlir::Operation *root, llvm::ArrayRef<Index> axes);

/// The element of an operand that its op reads at `point`, which for a contraction holds the summed labels too.
/// `picked` gives the index along a dimension of this size that the given tensor picks at run time.
Indices operandIndex(IndexSpace &space, mlir::OpOperand &use, const Indices &point,
                     llvm::function_ref<Index(mlir::Value positions, int64_t size)> picked);

struct Access {
  mlir::Value tensor;
  Indices index;
  /// Through padding, into a contraction or an update in place: never straight from a register.
  bool needsMemory;

  /// Whether it reads the element at `point`, and could take it from a register.
  bool isAt(const Indices &point) const;
};

/// The reads that `root` makes at `point`, through the ops that are computed where they are used.
std::vector<Access> accessesOf(IndexSpace &space, mlir::Operation *root, Indices point,
                               llvm::function_ref<bool(mlir::Value)> inMemory);
/// The reads that all the roots of `kernel` make of its operands, where its axes are `axes`.
std::vector<Access> accessesOf(IndexSpace &space, KernelOp kernel, llvm::ArrayRef<Index> axes);

} // namespace gradc
