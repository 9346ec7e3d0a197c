// The passes over a fiber, and what waits in scratch memory from one to the next.
#pragma once

#include "codegen/common/reduction.h"
#include "codegen/cpu/transpose.h"

namespace gradc::cpu {

class PassPlan {
protected:
  struct Pass : FiberPass {
    /// What later passes will read from scratch memory.
    llvm::SmallVector<int> kept;
    /// What this pass reads back and does not compute.
    llvm::SmallVector<int> recalled;
    /// What it needs from earlier reductions, once for each fiber.
    llvm::SmallVector<int> totals;
  };

  PassPlan(LoopBuilder &builder, const Nest &nest, const LoopTiling &tiling, mlir::Value scratch);

  bool lanesAlongFiber() const { return t.vectorsAlongFiber(nest); }
  llvm::SmallVector<Sweep> innerSweeps() const { return t.sweepsOver(nest, t.inner); }

  /// A place in scratch memory for some elements of `node`.
  int64_t reserve(int node, int64_t elements);
  mlir::Value scratchElement(int node, int64_t place, mlir::Value number);
  void save(int node, mlir::Value value, mlir::Value pointer, Lanes lanes);
  mlir::Value restore(int node, mlir::Value pointer, Lanes lanes);

  /// These three are for a node that a pass keeps.
  mlir::Value scratchFor(Point &point, int node);
  Lanes keptLanes(const Point &point, int node) const;
  mlir::Value recall(Point &point, int node);

  LoopBuilder &b;
  const Nest &nest;
  const LoopTiling &t;
  std::vector<Pass> passes;
  /// The nodes that wait for no reduction, and so may be computed before a fiber begins.
  llvm::SmallVector<int> early;
  llvm::MapVector<int, TransposedBuffer> transposedLoads;
  llvm::MapVector<const Nest::Store *, TransposedBuffer> transposedStores;
  /// Which fiber of its group is being emitted.
  mlir::Value member;
  int64_t scratchBytes = 0;

private:
  bool alongFiber(int node) const { return nest.nodes[node].axes & innerSet; }
  int64_t fiberSlots() const;
  void planTransposes();
  void planPasses();
  void keep(int node, Pass &first);

  mlir::Value scratch;
  AxisSet innerSet;
  llvm::DenseMap<int, const Nest::Store *> storedAt;
  llvm::DenseMap<int, int64_t> scratchAt;
};

} // namespace gradc::cpu
