// The graph dialect. Its ops are described in the .td files beside this one.
#pragma once

#include "ir/analysis/index.h"
#include "ir/graph/tensor.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace gradc {

using Gradients = llvm::SmallVector<Tensor, 2>;

// NOLINTBEGIN(bugprone-crtp-constructor-accessibility): MLIR derives ops from traits
template <typename Op>
struct Pointwise : mlir::OpTrait::TraitBase<Op, Pointwise> {};
template <typename Op>
struct Costly : mlir::OpTrait::TraitBase<Op, Costly> {};
// NOLINTEND(bugprone-crtp-constructor-accessibility)

/// The three parts of a contraction's "mk,kn->mn".
struct Equation {
  std::string lhs, rhs, result;

  static Equation parse(llvm::StringRef text);
  std::string str() const { return lhs + "," + rhs + "->" + result; }
};

} // namespace gradc

#include "ir/graph/dialect.h.inc"
#include "ir/graph/enums.h.inc"
#include "ir/graph/interfaces.h.inc"
#define GET_OP_CLASSES
#include "ir/graph/ops.h.inc"
