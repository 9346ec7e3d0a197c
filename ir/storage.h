// How and where tensors are kept, once kernels are formed. The passes record it in attributes, and codegen reads it.
#pragma once

#include "ir/dialect/dialect.h"

namespace gradc {

struct Layout {
  /// The dimensions, from the slowest in memory to the fastest.
  Shape order;
  /// If not zero, the fastest dimension is cut into panels this wide, and each panel is stored whole. A
  /// single panel may be wider than the dimension.
  int64_t panel = 0;

  bool operator==(const Layout &) const = default;
  static Layout rowMajor(int64_t rank);
  /// Both in elements.
  int64_t room(Dims shape) const;
  Index address(IndexSpace &space, Dims shape, const Indices &index) const;
};

/// The first holder of the memory that `value` is in: it sees through arguments that are passed on and updates in
/// place.
mlir::Value ownerOf(mlir::Value value);
/// The base of the first in a chain of inserts, or else `value` itself.
mlir::Value underInserts(mlir::Value value);
/// The tensor that a kernel's result updates in place, or null.
mlir::Value updatedBy(mlir::OpResult result);

/// The state's own declaration, or that of the parameter whose layout it shares.
StateOp layoutOwner(mlir::SymbolTable &symbols, llvm::StringRef state);
/// Row-major unless another was set.
Layout layoutOf(mlir::SymbolTable &symbols, mlir::Value value);
Layout layoutOf(mlir::SymbolTable &symbols, llvm::StringRef state);
void setLayout(mlir::OpResult owner, const Layout &layout);
void setLayout(StateOp state, const Layout &layout);

/// A contraction kernel's axis along which vectors run.
constexpr llvm::StringLiteral lanesAttribute = "lanes";
/// On a state, its place in the model's state. On the module and on an entry, the bytes that the state and arena take.
constexpr llvm::StringLiteral offsetAttribute = "offset", bytesAttribute = "graph.bytes";
/// On the module, where the state ends that `forward` writes or that is random. Models can share all the rest.
constexpr llvm::StringLiteral ownBytesAttribute = "graph.own_bytes";
/// On a loop whose steps may run at the same time. Each has an arena of its own, whose size is in `bytesAttribute`.
constexpr llvm::StringLiteral parallelAttribute = "parallel";
/// On any other loop, a second place in the arena for each carried value. Steps go back and forth between it and the
/// result.
constexpr llvm::StringLiteral sparesAttribute = "spares";

int64_t bytesOf(mlir::Type tensor);
/// Where in the arena a result is. One that its block yields has no offset: the caller provides its memory.
std::optional<int64_t> arenaOffset(mlir::OpResult owner);
/// Whether a kernel's result takes the place of one of its operands.
bool overwritesOperand(mlir::OpResult result);
void setArenaOffset(mlir::OpResult owner, int64_t offset);

} // namespace gradc
