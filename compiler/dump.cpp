#include "compiler/dump.h"

#include "codegen/machine/descriptor.h"
#include "compiler/diagnostics.h"
#include "ir/kernel_facts.h"
#include "ir/sizes.h"
#include "version.h"

#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace gradc {
namespace {

constexpr StringLiteral checksumAttribute = "graph.checksum";

std::string print(ModuleOp graph, OpPrintingFlags flags) {
  std::string text;
  llvm::raw_string_ostream out(text);
  graph.print(out, flags.useLocalScope());
  return text + "\n";
}

/// Spacing, comments and locations do not count.
StringAttr checksumOf(ModuleOp graph) {
  return StringAttr::get(graph.getContext(), llvm::utohexstr(llvm::xxh3_64bits(compilerVersion + print(graph, {}))));
}

/// MLIR's parser recurses without a limit.
void checkNesting(Location file, StringRef text) {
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
      throw UserError(errorMessage(file, "brackets nest more than " + Twine(maxDepth) + " deep"));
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

  llvm::StringSet<> unused{"forward", "gradients", "apply", "train_step", machine::initializeEntry, prepareEntry};
  for (EntryOp entry : graph.getOps<EntryOp>()) {
    if (!isExtra(entry) && !unused.erase(entry.getName()))
      return entry.emitError("the entry points are forward, gradients, apply, train_step and initialize, once each");
    if (machine::isInternal(entry) && !(entry.getInputs().empty() && entry.getOutputs().empty()))
      return entry.emitError(entry.getName() + " takes and returns nothing");
  }
  return success();
}

/// No verifier checks what the stages have decided, such as offsets and loop axes, so an edited dump is not trusted.
LogicalResult forgetStages(ModuleOp graph) {
  WalkResult walk = graph->walk([](Operation *op) {
    op->setDiscardableAttrs(ArrayRef<NamedAttribute>());
    return isa<KernelOp>(op) ? WalkResult::interrupt() : WalkResult::advance();
  });
  return failure(walk.wasInterrupted());
}

} // namespace

std::string writeDump(ModuleOp graph) {
  for (EntryOp entry : graph.getOps<EntryOp>())
    numberKernels(entry);
  graph->setDiscardableAttr(checksumAttribute, checksumOf(graph));
  std::string text = print(graph, OpPrintingFlags().enableDebugInfo());
  graph->removeDiscardableAttr(checksumAttribute);
  return text;
}

OwningOpRef<ModuleOp> readDump(MLIRContext &context, const std::string &path) {
  Location file = nodeLocation(&context, path, {}, {});
  auto buffer = llvm::MemoryBuffer::getFile(path);
  if (!buffer)
    throw UserError(errorMessage(file, "cannot read it: " + buffer.getError().message()));
  StringRef text = (*buffer)->getBuffer();
  text.consume_front("\xEF\xBB\xBF");
  checkNesting(file, text);

  context.loadDialect<GraphDialect>();
  OwningOpRef<ModuleOp> graph;
  Diagnostics(&context).check([&] {
    graph = parseSourceString<ModuleOp>(text, &context, path);
    return graph ? verifyProgram(*graph) : failure();
  });
  if (machine::signaturesOf(*graph).empty())
    throw UserError(errorMessage(file, "it has no entry point"));
  Attribute checksum = (*graph)->removeDiscardableAttr(checksumAttribute);
  if (checksum == checksumOf(*graph))
    return graph;
  if (llvm::any_of(graph->getOps<EntryOp>(), isExtra))
    throw UserError(errorMessage(file, "it has several sizes of a dim, and is not as this version of gradc dumped it; "
                                       "edit a dump of one size instead"));
  if (failed(forgetStages(*graph)))
    throw UserError(errorMessage(file,
                                 "its kernels are not as this version of gradc dumped them, and cannot be checked; "
                                 "edit a stage before 'fuse' instead"));
  return graph;
}

} // namespace gradc
