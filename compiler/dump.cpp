#include "compiler/dump.h"

#include "codegen/machine/descriptor.h"
#include "compiler/diagnostics.h"
#include "ir/kernel_facts.h"
#include "ir/primitives.h"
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

/// Holds every value to the dtypes, rank and size that the front ends allow.
void checkTypes(ModuleOp graph) {
  llvm::MapVector<Type, Location> types;
  graph.walk([&](Operation *op) {
    SmallVector<Type> own(op->getResultTypes());
    for (Region &region : op->getRegions())
      llvm::append_range(own, region.getArgumentTypes());
    if (isa<InputOp, StateOp>(op))
      own.push_back(op->getAttrOfType<TypeAttr>("type").getValue());
    for (Type type : own)
      types.insert({type, op->getLoc()});
  });
  OpBuilder builder(graph.getContext());
  for (auto [type, location] : types) {
    Scope scope(builder, location);
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!tensor || !tensor.getElementType().isIntOrFloat() ||
        type != prim::tensorType(tensor.getShape(), dtypeOf(type)))
      fail("{0} is not a type that a graph can have", type);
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
    if (isa<ModeOp>(op))
      return op->emitOpError("cannot stand in an entry point, which has one mode");
    return success();
  });
  if (walk.wasInterrupted())
    return failure();
  // The runtime writes to these by name.
  for (StateOp state : graph.getOps<StateOp>()) {
    auto type = cast<RankedTensorType>(state.getType());
    if (state.getName() == abi::seedState && (!type.getElementType().isInteger(64) || type.getRank() != 0))
      return state.emitOpError("must be an i64 scalar");
    if (state.getName() == abi::learningRateState && (!type.getElementType().isF64() || type.getRank() != 1))
      return state.emitOpError("must be a vector of f64");
  }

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
  checkTypes(*graph);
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
