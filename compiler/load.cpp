#include "compiler/load.h"

#include "codegen/machine/descriptor.h"
#include "compiler/diagnostics.h"
#include "compiler/json/graph_file.h"
#include "runtime/shell/formats/file.h"

#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;

namespace gradc {
namespace {

[[noreturn]] void refuse(const std::string &path, const Twine &cause) {
  throw UserError((path + ": error: " + cause).str());
}

/// MLIR's parser recurses without a limit.
void checkNesting(const std::string &path, StringRef text) {
  constexpr int maxDepth = 1000;
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    char c = text[i];
    if (quoted && c == '\\')
      ++i;
    else if (c == '"' || c == '\n')
      quoted = c == '"' && !quoted;
    else if (!quoted && StringRef(")]}>").contains(c))
      depth = std::max(depth - 1, 0);
    else if (!quoted && StringRef("([{<").contains(c) && ++depth > maxDepth)
      refuse(path, "brackets nest more than " + Twine(maxDepth) + " deep");
  }
}

/// What the front ends guarantee, beyond what each op verifies.
LogicalResult verifyProgram(ModuleOp graph) {
  for (Operation &op : *graph.getBody())
    if (!isa<DimOp, InputOp, StateOp, EntryOp>(op))
      return op.emitOpError("cannot stand outside an entry point");
  WalkResult walk = graph.getBody()->walk([](Operation *op) -> WalkResult {
    if (!isa_and_present<GraphDialect>(op->getDialect()))
      return op->emitOpError("is not an op of the graph dialect");
    return success();
  });
  if (walk.wasInterrupted())
    return failure();

  llvm::StringSet<> unused{"forward", "gradients", "apply", "train_step", machine::initializeEntry};
  for (EntryOp entry : graph.getOps<EntryOp>()) {
    if (!unused.erase(entry.getName()))
      return entry.emitError("the entry points are forward, gradients, apply, train_step and initialize, once each");
    if (entry.getName() == machine::initializeEntry && !(entry.getInputs().empty() && entry.getOutputs().empty()))
      return entry.emitError("initialize takes and returns nothing");
  }
  return success();
}

OwningOpRef<ModuleOp> readDump(MLIRContext &context, const std::string &path) {
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    refuse(path, "cannot read it: " + file.getError().message());
  StringRef text = (*file)->getBuffer();
  text.consume_front("\xEF\xBB\xBF");
  checkNesting(path, text);

  context.loadDialect<GraphDialect>();
  OwningOpRef<ModuleOp> graph;
  Diagnostics(&context).check([&] {
    graph = parseSourceString<ModuleOp>(text, &context, path);
    return graph ? verifyProgram(*graph) : failure();
  });
  if (machine::signaturesOf(*graph).empty())
    refuse(path, "it has no entry point");
  return graph;
}

} // namespace

OwningOpRef<ModuleOp> loadGraph(MLIRContext &context, const std::string &path,
                                const std::map<std::string, int64_t> &dims) {
  if (formats::hasExtension(path, ".json"))
    return readGraphFile(context, path, dims);
  if (formats::hasExtension(path, ".onnx"))
    refuse(path, "this version of gradc does not read ONNX");
  if (!formats::hasExtension(path, ".mlir"))
    refuse(path, "a graph is a .json or .mlir file");
  if (!dims.empty())
    refuse(path, "its sizes are already fixed, so --dim cannot change them");
  return readDump(context, path);
}

void keepOnlyEntry(ModuleOp graph, const std::optional<std::string> &name) {
  std::vector<machine::Signature> present = machine::signaturesOf(graph);
  auto kept = llvm::find_if(present, [&](const machine::Signature &entry) { return !name || entry.name == *name; });
  if (kept == present.end())
    return;
  for (EntryOp entry : llvm::make_early_inc_range(graph.getOps<EntryOp>()))
    if (entry.getName() != kept->name && entry.getName() != machine::initializeEntry)
      entry.erase();
}

} // namespace gradc
