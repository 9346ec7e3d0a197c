#include "ir/kernel/invariants.h"

#include "ir/analysis/access.h"
#include "ir/analysis/liveness.h"

using namespace mlir;

namespace gradc {
namespace {

/// `faultOf` says what is wrong with an op, or gives null.
LogicalResult verifyEach(ModuleOp graph, function_ref<const char *(Operation *)> faultOf) {
  WalkResult walk = graph.getBody()->walk([&](Operation *op) -> WalkResult {
    const char *fault = faultOf(op);
    return fault ? op->emitOpError(fault) : success();
  });
  return failure(walk.wasInterrupted());
}

bool isEmpty(Value value) { return product(shapeOf(value)) == 0; }

bool isMatrixProduct(ContractOp contract) {
  auto has = [labels = labelsOf(contract)](LabelRole role) {
    return llvm::any_of(labels, [&](Label label) { return label.role == role && label.size > 1; });
  };
  return has(LabelRole::summed) && (has(LabelRole::lhs) || has(LabelRole::rhs));
}

const char *undecomposed(Operation *op) {
  if (isa<Composite, ConcatOp, CheckOp>(op))
    return "is not decomposed";
  if (op->getNumRegions() == 0 && !isa<ConstantOp, YieldOp>(op) &&
      llvm::any_of(llvm::concat<Value>(op->getOperands(), op->getResults()), isEmpty))
    return "works on an empty tensor";
  if (isa<ReduceOp, ScanOp, ContractOp>(op) && isHalf(dtypeOf(op->getResult(0).getType())) &&
      (!isa<ScanOp>(op) || cast<ScanOp>(op).getCombiner() <= Combiner::mul))
    return "accumulates in a half";
  if (auto contract = dyn_cast<ContractOp>(op); contract && !isMatrixProduct(contract))
    return "is no matrix product";
  return nullptr;
}

/// Memory that this block has for itself, and may hand on or change.
bool isFresh(Value value) { return isa_and_present<KernelOp, LoopOp, EmptyOp>(value.getDefiningOp()); }

/// State is replaced in place, so its kernel may read each element only where it writes it.
const char *unsafeWrite(WriteOp write, const DenseMap<Attribute, Operation *> &lastReaders) {
  auto kernel = cast<KernelOp>(write->getParentOp());
  if (!isa<EntryOp>(kernel->getParentOp()))
    return "cannot stand in a loop";
  if (Operation *reader = lastReaders.lookup(write.getStateAttr()); reader && kernel->isBeforeInBlock(reader))
    return "replaces state that a later kernel reads";
  IndexSpace space;
  Indices axes = space.iterate(kernel.getExtents());
  for (const Access &access : accessesOf(space, kernel, axes))
    if (ReadOp read = stateBehind(access.tensor);
        read && read.getStateAttr() == write.getStateAttr() && !access.isAt(pointOf(write, axes)))
      return "replaces state that its own kernel reads at another point";
  return nullptr;
}

LogicalResult verifyWrites(EntryOp entry) {
  Block &body = *entry.getBody();
  for (Operation &op : llvm::make_range(firstWrite(body), body.end()))
    if (holdsAssert(&op))
      return op.emitOpError("must make its checks before any state is written");
  DenseMap<Attribute, Operation *> lastReaders;
  for (Operation &op : body)
    for (Value operand : op.getOperands())
      if (auto read = operand.getDefiningOp<ReadOp>())
        lastReaders[read.getStateAttr()] = &op;
  DenseSet<Attribute> written;
  WalkResult walk = entry.walk([&](WriteOp write) -> WalkResult {
    const char *fault = written.insert(write.getStateAttr()).second ? unsafeWrite(write, lastReaders)
                                                                    : "writes state that is already written";
    return fault ? write.emitOpError(fault) : success();
  });
  return failure(walk.wasInterrupted());
}

const char *unfused(Operation *op) {
  if (!isa<EntryOp, LoopOp>(op->getParentOp()))
    return nullptr;
  if (!isa<KernelOp, LoopOp, ReadOp, ConstantOp, EmptyOp, YieldOp>(op))
    return "must stand in a kernel";
  if (auto table = dyn_cast<ConstantOp>(op); table && table.getValue().isSplat() && table.result().numel() > 1)
    return "must stand in a kernel, since it is a splat";
  if (isa<EmptyOp>(op) && !op->hasOneUse())
    return "must have one use";
  if (isa<YieldOp>(op))
    for (Value value : op->getOperands())
      if (!isEmpty(value) && (!isFresh(value) || llvm::count(op->getOperands(), value) > 1))
        return "must give each tensor memory of its own";
  for (OpResult result : op->getResults())
    if (Value base = updatedBy(result); base && !(isFresh(base) && base.hasOneUse()))
      return "updates a tensor in place that something else needs";
  return nullptr;
}

/// The places that are in use at some moment.
class Occupancy {
public:
  Occupancy(int64_t begin, int64_t end) : begin(begin), end(end) {}

  bool take(int64_t offset, int64_t bytes) {
    auto next = ends.lower_bound(offset);
    if (offset < begin || offset + bytes > end || (next != ends.end() && next->first < offset + bytes) ||
        (next != ends.begin() && std::prev(next)->second > offset))
      return false;
    ends[offset] = offset + bytes;
    return true;
  }
  void release(int64_t offset) { ends.erase(offset); }

private:
  int64_t begin, end;
  std::map<int64_t, int64_t> ends;
};

class ArenaVerifier {
public:
  static LogicalResult verify(Operation *op, SymbolTable &symbols) {
    if (!attached<ArenaAttr>(op))
      return op->emitOpError("needs the size of its arena");
    return ArenaVerifier(symbols, arenaBytesOf(op)).verifyBlock(op->getRegion(0).front());
  }

private:
  ArenaVerifier(SymbolTable &symbols, int64_t bytes) : symbols(symbols), arena(0, bytes) {}

  LogicalResult verifyLoop(LoopOp loop) {
    if (loop.getParallel())
      return verify(loop, symbols);
    auto buffers = attached<DoubleBuffersAttr>(loop);
    if (!buffers || buffers.getOffsets().size() != loop.getCarried())
      return loop.emitOpError("needs a double buffer for each value that it carries");
    for (auto [offset, carried] : llvm::zip(buffers.getOffsets(), loop.getResultTypes()))
      if (!arena.take(offset, std::max<int64_t>(bytesOf(carried), 1)))
        return loop.emitOpError("has a double buffer that is in use, or outside the arena");
    if (failed(verifyBlock(*loop.getBody())))
      return failure();
    for (int64_t offset : buffers.getOffsets())
      arena.release(offset);
    return success();
  }

  static std::optional<int64_t> offsetOf(Value owner) {
    return isa<OpResult>(owner) ? arenaOffset(cast<OpResult>(owner)) : std::nullopt;
  }

  LogicalResult verifyBlock(Block &block) {
    Liveness liveness(block);
    for (Operation &op : block.without_terminator()) {
      SetVector<Value> dying = liveness.dyingAt(&op);
      for (OpResult result : op.getResults()) {
        std::optional<int64_t> offset = arenaOffset(result);
        if (offset.has_value() != liveness.needsPlace(result))
          return op.emitOpError("needs an offset for just those results that are in the arena");
        auto replaces = [&](Value old) { return offsetOf(old) == offset && canOverwrite(symbols, result, old); };
        if (offset && !dying.remove_if(replaces) && !arena.take(*offset, bytesOf(result.getType())))
          return op.emitOpError("has a result at an offset that is in use, or outside the arena");
      }
      if (auto loop = dyn_cast<LoopOp>(op); loop && failed(verifyLoop(loop)))
        return failure();
      for (Value owner : dying)
        if (std::optional<int64_t> offset = offsetOf(owner))
          arena.release(*offset);
    }
    return success();
  }

  SymbolTable &symbols;
  Occupancy arena;
};

} // namespace

LogicalResult verifyDifferentiated(ModuleOp graph) {
  return verifyEach(graph, [](Operation *op) { return isa<GradOp, JacobianOp>(op) ? "is not expanded" : nullptr; });
}

LogicalResult verifyDecomposed(ModuleOp graph) { return verifyEach(graph, undecomposed); }

LogicalResult verifyFused(ModuleOp graph) {
  return success(succeeded(verifyEach(graph, unfused)) &&
                 llvm::all_of(graph.getOps<EntryOp>(), [](EntryOp entry) { return succeeded(verifyWrites(entry)); }));
}

LogicalResult verifyLaidOut(ModuleOp graph) {
  SymbolTable symbols(graph);
  auto isRowMajor = [&](Value value) { return layoutOf(symbols, value) == Layout::rowMajor(shapeOf(value).size()); };
  return verifyEach(graph, [&](Operation *op) -> const char * {
    if (isa<ContractOp>(op) && !cast<KernelOp>(op->getParentOp()).getVectorAxis())
      return "needs a vector axis on its kernel";
    if (isa<YieldOp>(op) && !isa<KernelOp>(op->getParentOp()) && !llvm::all_of(op->getOperands(), isRowMajor))
      return "must give row-major tensors";
    auto loop = dyn_cast<LoopOp>(op);
    if (loop && !llvm::all_of(loop.getInputs().take_front(loop.getCarried() + loop.getScanned()), isRowMajor))
      return "must carry and scan row-major tensors";
    return nullptr;
  });
}

LogicalResult verifyPlanned(ModuleOp graph) {
  if (!attached<StateSizeAttr>(graph))
    return graph.emitOpError("needs the size of its state");
  SymbolTable symbols(graph);
  DenseSet<StringRef> own = ownState(graph);
  Occupancy ownPart(placeAlignment, ownBytes(graph)), sharedPart(ownBytes(graph), stateBytes(graph));
  for (StateOp state : graph.getOps<StateOp>()) {
    if (!attached<OffsetsAttr>(state))
      return state.emitOpError("needs an offset");
    // Dropping an entry point leaves the state that it wrote where it is.
    Occupancy &part = own.contains(state.getSymName()) || offsetOf(state) < ownBytes(graph) ? ownPart : sharedPart;
    if (int64_t bytes = roomFor(symbols, state); bytes > 0 && !part.take(offsetOf(state), bytes))
      return state.emitOpError("is at an offset that is in use, or outside its part of the state");
  }
  return success(llvm::all_of(graph.getOps<EntryOp>(),
                              [&](EntryOp entry) { return succeeded(ArenaVerifier::verify(entry, symbols)); }));
}

LogicalResult verifyScheduled(ModuleOp graph) {
  return verifyEach(graph,
                    [](Operation *op) { return isa<KernelOp>(op) && tasksOf(op) < 1 ? "needs a schedule" : nullptr; });
}

} // namespace gradc
