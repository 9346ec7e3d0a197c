// Chooses the order in memory of every tensor that users do not see, and the axis that each contraction's vectors run
// along. It expects kernels, and goes through them in order. Tables, gradients and what loops carry are settled here,
// and each kernel decides the rest.
#include "ir/analysis/access.h"
#include "ir/kernel/storage.h"
#include "passes/layout/kernel.h"
#include "passes/passes.h"

using namespace mlir;

namespace gradc {
namespace {

/// For each tensor that holds a parameter's gradient, or parts of it along a first dimension, that parameter.
DenseMap<Value, StateOp> gradientsOf(ModuleOp module, SymbolTable &symbols) {
  DenseMap<Value, StateOp> gradients;
  module.walk([&](WriteOp write) {
    auto state = symbols.lookup<StateOp>(write.getState());
    auto update = cast<KernelOp>(write->getParentOp());
    if (state.getRole() != Role::parameter || state.getType().getRank() < 2)
      return;
    IndexSpace space;
    Indices axes = space.iterate(update.getExtents()), written = pointOf(write, axes);
    for (const Access &access : accessesOf(space, update, axes)) {
      ArrayRef<Index> index = access.index;
      bool parts = index.size() == written.size() + 1;
      if (!access.needsMemory && index.drop_front(parts) == ArrayRef(written) &&
          shapeOf(access.tensor).drop_front(parts) == state.getType().getShape())
        gradients[ownerOf(access.tensor)] = state;
    }
  });
  return gradients;
}

Layout layoutLike(StateOp parameter, Dims shape, SymbolTable &symbols) {
  Layout layout = layoutOf(symbols, parameter.getSymName());
  if (shape.size() > layout.order.size()) {
    for (int64_t &dim : layout.order)
      ++dim;
    layout.order.insert(layout.order.begin(), 0);
  }
  if (layout.room(shape) != product(shape))
    layout.panel = 0;
  return layout;
}

/// A table keeps its rows whole. But if each step both reads and updates much of it, all of that would go from core to
/// core. Then it is kept as panels of a few cache lines' width, and each thread stays within its own.
void layOutTable(GatherOp gather, StateOp table, const DenseMap<Value, StateOp> &gradients,
                 const PassOptions &options) {
  Dims shape = table.getType().getShape();
  if (!options.optimize || options.target.gpu || shape.size() != 2)
    return;
  auto kernel = cast<KernelOp>(gather->getParentOp());
  bool trained = llvm::is_contained(llvm::make_second_range(gradients), table);
  bool columnsApart =
      llvm::none_of(kernel.getInner(), [&](int64_t axis) { return kernel.getExtents()[axis] == shape.back(); });
  int64_t line = options.target.lineBytes / 4, panel = std::min(4 * line, shape[1] / 2);
  while (panel >= line && shape[1] % panel != 0)
    --panel;
  if (trained && columnsApart && gather.getDims().back() >= 0 && panel >= line &&
      4 * gather.result().numel() >= product(shape))
    setLayout(table, {{0, 1}, panel});
}

} // namespace

void chooseLayouts(ModuleOp module, const PassOptions &options) {
  SymbolTable symbols(module);
  DenseSet<StateOp> settled;
  DenseSet<Value> pinned;
  DenseMap<Value, StateOp> gradients = gradientsOf(module, symbols);
  DenseMap<StateOp, GatherOp> tables;
  module.walk([&](Operation *op) {
    if (ReadOp read = isa<GatherOp>(op) ? stateBehind(viewed(op->getOperand(0))) : nullptr)
      tables.try_emplace(layoutOwner(symbols, read.getState()), cast<GatherOp>(op));
    if (isa<YieldOp>(op) && !isa<KernelOp>(op->getParentOp()))
      for (Value value : op->getOperands())
        pinned.insert(ownerOf(value));
    // A loop's body takes what changes from step to step in row-major order.
    if (auto loop = dyn_cast<LoopOp>(op)) {
      for (Value value : loop.getInputs().take_front(loop.getCarried() + loop.getScanned())) {
        pinned.insert(ownerOf(value));
        if (ReadOp read = stateBehind(value))
          settled.insert(layoutOwner(symbols, read.getState()));
      }
      // A copy that was made for it has its dimensions in the order that it wants.
      for (Value value : loop.getInputs())
        if (auto kernel = value.getDefiningOp<KernelOp>(); kernel && !kernel.getOps<CopyOp>().empty())
          pinned.insert(ownerOf(value));
    }
  });
  for (auto [table, gather] : tables)
    if (settled.insert(table).second)
      layOutTable(gather, table, gradients, options);
  module.walk([&](KernelOp kernel) {
    for (OpResult result : kernel->getResults())
      if (StateOp parameter = gradients.lookup(result); parameter && pinned.insert(result).second)
        setLayout(result, layoutLike(parameter, shapeOf(result), symbols));
    layOutKernel(kernel, symbols, settled, pinned, options);
  });
}

} // namespace gradc
