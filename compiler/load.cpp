#include "compiler/load.h"

#include "codegen/machine/descriptor.h"
#include "compiler/dump.h"
#include "compiler/json/graph_file.h"
#include "passes/pipeline.h"
#include "runtime/shell/formats/file.h"

using namespace mlir;

namespace gradc {
namespace {

[[noreturn]] void refuse(const std::string &path, const Twine &cause) {
  throw UserError((path + ": error: " + cause).str());
}

} // namespace

OwningOpRef<ModuleOp> loadGraph(MLIRContext &context, const std::string &path,
                                const std::map<std::string, int64_t> &dims, const TrainingOptions &training) {
  if (formats::hasExtension(path, ".onnx"))
    return readOnnxFile(context, path, dims, training);
  if (!training.empty())
    refuse(
        path,
        "--loss, --optimizer, --freeze, --unfreeze and --tied are for ONNX files; a graph file has keys for training");
  if (formats::hasExtension(path, ".json"))
    return readGraphFile(context, path, dims);
  if (!formats::hasExtension(path, ".mlir"))
    refuse(path, "a graph is a .json, .onnx or .mlir file");
  if (!dims.empty())
    refuse(path, "its sizes are already fixed, so --dim cannot change them");
  return readDump(context, path);
}

void requireFirstStage(ModuleOp graph, StringRef user) {
  if (graph->hasAttr(stageAttribute))
    throw UserError(errorMessage(graph.getLoc(), user + " needs the graph itself, not a later stage"));
}

void requireForward(ModuleOp graph, StringRef user) {
  requireFirstStage(graph, user);
  if (machine::signaturesOf(graph).front().name != "forward")
    throw UserError(errorMessage(graph.getLoc(), user + " needs 'forward', but the graph has no outputs"));
}

void keepOnlyEntry(ModuleOp graph, const std::optional<std::string> &name) {
  std::vector<machine::Signature> present = machine::signaturesOf(graph);
  auto kept = llvm::find_if(present, [&](const machine::Signature &entry) { return !name || entry.name == *name; });
  if (kept == present.end())
    return;
  for (EntryOp entry : llvm::make_early_inc_range(graph.getOps<EntryOp>()))
    if (entry.getName() != kept->name && !machine::isInternal(entry))
      entry.erase();
}

} // namespace gradc
