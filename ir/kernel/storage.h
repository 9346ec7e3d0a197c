// How and where tensors are kept, once kernels are formed. This reads and writes the attributes of storage.td.
#pragma once

#include "ir/kernel/dialect.h"

namespace gradc {

/// A cache line, so that no two tensors share one and every vector is aligned.
constexpr int64_t placeAlignment = 64;

/// A `#kernel.layout` that can be changed.
struct Layout {
  Shape order;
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

int64_t bytesOf(mlir::Type tensor);
/// Where in the arena a result is. One that its block yields has no offset: the caller provides its memory.
std::optional<int64_t> arenaOffset(mlir::OpResult owner);
/// Whether a kernel's result takes the place of one of its operands.
bool overwritesOperand(mlir::OpResult result);
/// The size of the arena of an entry point or of a parallel loop's step.
inline int64_t arenaBytesOf(mlir::Operation *op) { return attached<ArenaAttr>(op).getBytes(); }

/// Where a state is, in the terms of `abi::State`.
struct StatePlace {
  int64_t offset;
  llvm::SmallVector<int64_t> extents, strides;
};
StatePlace placeOfState(mlir::SymbolTable &symbols, StateOp state);
inline int64_t offsetOf(StateOp state) { return attached<OffsetsAttr>(state).getOffsets().front(); }
/// The bytes that it takes in its layout, up to the next place.
int64_t roomFor(mlir::SymbolTable &symbols, StateOp state);
inline int64_t roomFor(mlir::Type tensor) { return llvm::alignTo(bytesOf(tensor), placeAlignment); }
inline int64_t stateBytes(mlir::ModuleOp planned) { return attached<StateSizeAttr>(planned).getBytes(); }
inline int64_t ownBytes(mlir::ModuleOp planned) { return attached<StateSizeAttr>(planned).getOwnBytes(); }

} // namespace gradc
