// The passes of a row kernel, and what waits in scratch memory from one to the next.
#pragma once

#include "codegen/cpu/lanes.h"
#include "codegen/row.h"

namespace gradc::cpu {

class RowPlan {
protected:
  struct Pass : RowPass {
    /// What later passes will read from scratch memory.
    llvm::SmallVector<int> kept;
    /// What this pass reads back and does not compute.
    llvm::SmallVector<int> recalled;
    /// What it needs from earlier reductions, once for each row.
    llvm::SmallVector<int> totals;
  };

  RowPlan(LoopBuilder &builder, const Nest &nest, const LaneChoice &choice, mlir::Value scratch);

  bool lanesAlongRow() const { return choice.axis >= 0 && nest.axes[choice.axis].inner; }
  llvm::SmallVector<Sweep> sweepsOver(llvm::ArrayRef<int> axes) const;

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
  const LaneChoice choice;
  llvm::SmallVector<int> outer, inner;
  std::vector<Pass> passes;
  /// The pass that asks for the next rows, or null.
  const Pass *prefetching = nullptr;
  /// The nodes that wait for no reduction, and so may be computed before a row begins.
  llvm::SmallVector<int> early;
  llvm::MapVector<int, TurnedRows> turnedLoads;
  llvm::MapVector<const Nest::Store *, TurnedRows> turnedStores;
  /// Which row of its group is being emitted.
  mlir::Value member;
  int64_t scratchBytes = 0;

private:
  bool alongRow(int node) const { return nest.nodes[node].axes & innerSet; }
  int64_t rowSlots() const;
  void planTurning();
  void planPasses();
  void planPrefetching();
  void keep(int node, Pass &first);

  mlir::Value scratch;
  AxisSet innerSet = 0;
  llvm::DenseMap<int, const Nest::Store *> storedAt;
  llvm::DenseMap<int, int64_t> scratchAt;
};

} // namespace gradc::cpu
