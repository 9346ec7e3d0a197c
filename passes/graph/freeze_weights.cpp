// For `--inference`: keeps only the entry points for inference, and turns the state that they do not write into
// constants. It expects a graph that has been through no stage.
#include "ir/graph/entries.h"
#include "ir/graph/mapped_elements.h"
#include "ir/graph/primitives.h"
#include "passes/graph/select_entries.h"
#include "passes/passes.h"

using namespace mlir;

namespace gradc {

void freezeWeights(ModuleOp graph, const PassOptions &options) {
  if (!options.inference)
    return;
  requireForward(graph, "--inference");
  keepOnlyEntry(graph, presets::forward.firstIn(graph).getName().str());

  DenseSet<StringRef> needed;
  DenseMap<StringRef, SmallVector<ReadOp>> reads;
  DenseMap<StringRef, SmallVector<WriteOp>> writes;
  for (EntryOp entry : graph.getOps<EntryOp>()) {
    auto note = [&](auto op, auto &uses) {
      uses[op.getState()].push_back(op);
      if (isInference(entry))
        needed.insert(op.getState());
    };
    entry.walk([&](ReadOp read) { note(read, reads); });
    entry.walk([&](WriteOp write) { note(write, writes); });
  }

  for (StateOp state : llvm::make_early_inc_range(graph.getOps<StateOp>())) {
    StringRef name = state.getSymName();
    if (state.getRole() == Role::random || (needed.contains(name) && writes.contains(name)))
      continue;
    for (WriteOp write : writes.lookup(name))
      write.erase();
    for (ReadOp read : reads.lookup(name)) {
      OpBuilder builder(read);
      Scope scope(builder, read.getLoc());
      Tensor value = read.result();
      value = state.getInitial() ? prim::constant(inMemory(state.getInitialAttr()))
                                 : prim::full(value.shape(), 0, value.dtype());
      read.replaceAllUsesWith(value.value());
      read.erase();
    }
    state.erase();
  }
}

} // namespace gradc
