// The parts of the autodiff pass. All of them build ordinary ops in the current scope.
#pragma once

#include "ir/graph/dialect.h"

#include "mlir/IR/IRMapping.h"

namespace gradc::autodiff {

using ValueSet = llvm::DenseSet<mlir::Value>;

bool readsAny(mlir::Operation *op, const ValueSet &values);
/// Adds to `values` all that depends on them in `block`, and in the bodies of its loops.
void addDependents(mlir::Block &block, ValueSet &values);
/// The same for the body and the results of one loop.
void addDependents(LoopOp loop, ValueSet &values);

/// The vector-Jacobian product of one op: given the gradient of its result, builds that of each operand in order. A
/// null or absent one is zero. It gives nothing for an op that has no rule in rules.cpp.
std::optional<Gradients> vjpOfOp(mlir::Operation *op, Tensor grad);
/// The gradients for `inputs` of `outputs` weighted by `seeds`. A null seed or gradient is zero. All the ops between
/// inputs and outputs are in one block, and its loops keep their steps.
Gradients vjp(mlir::ValueRange outputs, llvm::ArrayRef<Tensor> seeds, mlir::ValueRange inputs);
Tensor zerosLike(mlir::Value value);

/// Replaces `loop` with one that stacks, as outputs, all that its gradient could need of each step.
LoopOp keepSteps(LoopOp loop);
/// The gradient for each operand in `active`, given that of each result.
Gradients vjpOfLoop(LoopOp loop, llvm::ArrayRef<Tensor> seeds, const ValueSet &active);

Tensor expandJacobian(JacobianOp op);

/// The number that fills `value`, if it is a constant that is at most broadcast and converted.
std::optional<double> uniformValue(mlir::Value value);
/// Adds to `values` all in `block` that may not be finite, or whose slopes may not be, although the inputs are.
void addSingular(mlir::Block &block, ValueSet &values);
/// Changes the products of `tangent` that `picks`, so that its zeros stay zero where they meet a slope that is not
/// finite. In a sum of products such a slope counts as zero whatever it meets, so the caller must find it anew.
void keepZeroTangents(mlir::Block &block, mlir::Value tangent, const ValueSet &singular,
                      llvm::function_ref<bool(mlir::Operation *)> picks);

/// Whether each sample of `result` depends only on the same sample of the one argument of `block`, as far as can be
/// told from the shapes. Samples are numbered by the first `batchDims` dimensions.
bool keepsSamplesApart(mlir::Block &block, mlir::Value result, int64_t batchDims);

/// Whether the op works element by element on operands of its result's shape.
bool isElementwise(mlir::Operation *op);

/// Copies ops so that they do `size` computations at once, which differ along a new first dimension.
class Vmap {
public:
  explicit Vmap(int64_t size) : size(size) {}

  /// `original` differs between the computations, or is the same in all of them.
  void vary(mlir::Value original, Tensor batch) { varying[original] = batch; }
  void share(mlir::Value original, Tensor copy) { shared.map(original, copy.value()); }
  bool varies(mlir::Value original) const { return varying.contains(original); }

  /// Operands that were not declared or copied before are shared as they are.
  void copy(mlir::Operation *op);
  /// The copy of `original`, with the new dimension whether it varies or not.
  Tensor batched(mlir::Value original) const;
  /// With the new dimension only if it varies.
  Tensor copyOf(mlir::Value original) const;

private:
  Shape withBatch(Dims shape) const;
  Tensor copyAlike(mlir::Operation *op);
  Tensor copyContraction(ContractOp op);
  Tensor copyDecomposed(Composite op);
  void copyLoop(LoopOp loop);

  int64_t size;
  llvm::DenseMap<mlir::Value, Tensor> varying;
  mlir::IRMapping shared;
};

} // namespace gradc::autodiff
