#include "compiler/import/mlir/dump.h"

#include "ir/analysis/signature.h"
#include "ir/graph/diagnostics.h"
#include "ir/graph/mapped_elements.h"
#include "ir/graph/primitives.h"
#include "ir/kernel/dialect.h"
#include "passes/pipeline.h"
#include "version.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace gradc {
namespace {

/// What a dump claims about other sizes was proved from the graph's source, which no verifier has. So those claims hold
/// only while the dump is unchanged.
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
    if (!isa_and_present<GraphDialect, KernelDialect>(op->getDialect()))
      return op->emitOpError("is not an op of the graph dialect");
    if (isa<ModeOp>(op))
      return op->emitOpError("cannot stand in an entry point, which has one mode");
    if (auto state = dyn_cast<StateOp>(op);
        isa<MappedOp>(op) || (state && isa_and_present<DenseResourceElementsAttr>(state.getInitialAttr())))
      return op->emitOpError("must have its elements written out, and not as a resource");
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

  return success();
}

/// An entry point is what its name says, so that a dump written by hand needs no more than that.
LogicalResult applyPresets(ModuleOp graph) {
  constexpr Preset known[] = {presets::forward,   presets::gradients,  presets::apply,
                              presets::trainStep, presets::initialize, presets::prepare};
  llvm::StringSet<> seen;
  for (EntryOp entry : graph.getOps<EntryOp>()) {
    const Preset *preset = std::ranges::find(known, entry.getName(), &Preset::name);
    if (preset == std::end(known) || (!isExtra(entry) && !seen.insert(entry.getName()).second))
      return entry.emitError("the entry points are forward, gradients, apply, train_step and initialize, once each");
    preset->applyTo(entry);
  }
  return verify(graph);
}

bool claimsSizes(ModuleOp graph) {
  return llvm::any_of(graph.getOps<EntryOp>(), [](EntryOp entry) { return isExtra(entry) || entry.getRows(); });
}

/// An edit before fusion may undo what a stage has done, and then the graph goes through them all again. Later on, the
/// stages' invariants must hold.
LogicalResult checkStage(ModuleOp graph) {
  WalkResult search = graph.walk([](KernelOp) { return WalkResult::interrupt(); });
  if (search.wasInterrupted() && !isThrough(graph, "fuse"))
    return graph.emitError("it has kernels, but its 'graph.stage' is before 'fuse'");
  if (!search.wasInterrupted()) {
    Diagnostics ignored(graph.getContext());
    if (failed(verifyStages(graph)))
      setStage(graph, "");
  }
  // A schedule is for one processor, so it is always chosen afresh.
  if (isThrough(graph, "schedule"))
    setStage(graph, "plan");
  bool laidOut = isThrough(graph, "layout"), planned = isThrough(graph, "plan");
  graph.walk([&](Operation *op) {
    detach<LaunchAttr, NumberAttr>(op);
    if (!laidOut)
      detach<LayoutsAttr>(op);
    if (!planned)
      detach<OffsetsAttr, DoubleBuffersAttr, ArenaAttr, StateSizeAttr>(op);
    if (auto kernel = dyn_cast<KernelOp>(op))
      kernel.removeScheduleAttr();
  });
  for (EntryOp entry : graph.getOps<EntryOp>())
    numberKernels(entry);
  return verifyStages(graph);
}

} // namespace

std::string writeDump(ModuleOp graph) {
  loadMappedState(graph);
  if (claimsSizes(graph))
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

  context.loadDialect<GraphDialect, KernelDialect>();
  OwningOpRef<ModuleOp> graph;
  Diagnostics diagnostics(&context);
  diagnostics.check([&] {
    graph = parseSourceString<ModuleOp>(text, &context, path);
    return graph ? verifyProgram(*graph) : failure();
  });
  checkTypes(*graph);
  if (Attribute checksum = (*graph)->removeDiscardableAttr(checksumAttribute);
      claimsSizes(*graph) && checksum != checksumOf(*graph)) {
    if (llvm::any_of(graph->getOps<EntryOp>(), isExtra))
      throw UserError(errorMessage(file, "it has several sizes of a dim, and is not as this version of gradc dumped "
                                         "it; edit a dump of one size instead"));
    for (EntryOp entry : graph->getOps<EntryOp>())
      entry.removeRowsAttr();
  }
  diagnostics.check([&] { return success(succeeded(applyPresets(*graph)) && succeeded(checkStage(*graph))); });
  if (signaturesOf(*graph).empty())
    throw UserError(errorMessage(file, "it has no entry point"));
  return graph;
}

} // namespace gradc
