#include "compiler/training.h"

#include "compiler/diagnostics.h"
#include "passes/passes.h"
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

static OwningOpRef<ModuleOp> rebuilt(ModuleOp graph, const GraphBuilder &build, StringRef dim, int64_t size) {
  if (!build)
    return nullptr;
  std::map<std::string, int64_t> sizes;
  for (DimOp declared : graph.getOps<DimOp>())
    sizes[declared.getName().str()] = declared.getName() == dim ? size : declared.getSize();
  try {
    OwningOpRef<ModuleOp> other = build(sizes);
    Diagnostics(graph.getContext()).check([&] { return differentiate(*other, {}); });
    return other;
  } catch (const UserError &) {
    return nullptr;
  }
}

void completeTraining(ModuleOp graph, bool distributed, const GraphBuilder &build, function_ref<void()> differentiate) {
  // Of several sizes, `train` uses only the first.
  EntryOp validate = training::findEntry(graph, abi::validateEntry);
  drop(graph, {abi::validateEntry}, validate);
  if (!validate && !distributed)
    return;
  differentiate();
  training::accumulateValidation(graph);
  if (distributed)
    training::addRankEntries(graph, [&](StringRef dim, int64_t size) { return rebuilt(graph, build, dim, size); });
}

} // namespace gradc
