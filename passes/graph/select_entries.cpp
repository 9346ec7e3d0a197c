#include "passes/graph/select_entries.h"

#include "ir/analysis/signature.h"
#include "passes/passes.h"

using namespace mlir;

namespace gradc {

static void drop(ArrayRef<EntryOp> entries) {
  for (EntryOp entry : entries)
    entry.erase();
}

void requireForward(ModuleOp graph, StringRef user) {
  requireFirstStage(graph, user);
  if (!presets::forward.firstIn(graph))
    throw UserError(errorMessage(graph.getLoc(), user + " needs 'forward', but the graph has no outputs"));
}

void keepOnlyEntry(ModuleOp graph, const std::optional<std::string> &name) {
  std::vector<EntrySignature> present = signaturesOf(graph);
  auto kept = llvm::find_if(present, [&](const EntrySignature &entry) { return !name || entry.name == *name; });
  if (kept == present.end())
    return;
  for (EntryOp entry : llvm::make_early_inc_range(graph.getOps<EntryOp>()))
    if (entry.getName() != kept->name && !isInternal(entry))
      entry.erase();
}

void keepForTraining(ModuleOp graph, bool distributed) {
  if (!presets::trainStep.firstIn(graph))
    return;
  drop(presets::forward.allIn(graph));
  if (distributed)
    return;
  drop(presets::gradients.allIn(graph));
  drop(presets::apply.allIn(graph));
}

/// A front end gives `validate` to every graph that trains. Of several sizes, `train` uses only the first.
void dropValidation(ModuleOp graph, const PassOptions &options) {
  SmallVector<EntryOp> all = presets::validate.allIn(graph);
  drop(ArrayRef(all).drop_front(options.validates && !all.empty()));
}

} // namespace gradc
