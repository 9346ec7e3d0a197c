#include "compiler/training.h"

#include "passes/training/totals.h"
#include "passes/training/training.h"
#include "runtime/training.h"

using namespace mlir;

namespace gradc {

static void drop(ModuleOp graph, ArrayRef<StringRef> names, EntryOp spared = {}) {
  for (EntryOp entry : llvm::make_early_inc_range(graph.getOps<EntryOp>()))
    if (entry != spared && llvm::is_contained(names, entry.getName()))
      entry.erase();
}

void dropValidation(ModuleOp graph) { drop(graph, {abi::validateEntry}); }

void keepForTraining(ModuleOp graph, bool distributed) {
  if (!training::findEntry(graph, "train_step"))
    return;
  drop(graph, {"forward"});
  if (!distributed)
    drop(graph, {"gradients", "apply"});
}

void completeTraining(ModuleOp graph, bool distributed, function_ref<void()> differentiate) {
  // Of several sizes, `train` uses only the first.
  EntryOp validate = training::findEntry(graph, abi::validateEntry);
  drop(graph, {abi::validateEntry}, validate);
  if (!validate && !distributed)
    return;
  differentiate();
  training::accumulateValidation(graph);
  if (distributed)
    training::addRankEntries(graph);
}

} // namespace gradc
