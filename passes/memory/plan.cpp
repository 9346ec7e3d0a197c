// Gives each state its offset, and each tensor between kernels its offset in the arena. Memory is reused once its last
// reader has run, or by that reader itself. It expects kernels with layouts.
#include "ir/access.h"
#include "ir/storage.h"
#include "passes/memory/arena.h"
#include "passes/passes.h"

using namespace mlir;

namespace gradc {
namespace {

int64_t roomFor(Type tensor) { return llvm::alignTo(bytesOf(tensor), placeAlignment); }

/// Whether the kernel reads each element of `owner` only at the point that gives the same element of `result`.
bool readsInStep(KernelOp kernel, Value owner, OpResult result) {
  IndexSpace space;
  Indices axes = space.iterate(kernel.getExtents());
  Operation *giver = kernel.getBody()->getTerminator()->getOperand(result.getResultNumber()).getDefiningOp();
  Indices given = resultIndex(giver, pointOf(giver, axes));
  return llvm::all_of(accessesOf(space, kernel, axes), [&](const Access &access) {
    return ownerOf(access.tensor) != owner || (!access.needsMemory && access.index == given);
  });
}

/// Plans the arena of an entry point or of a parallel loop's step.
class Planner {
public:
  static void plan(Operation *op, SymbolTable &symbols, const PassOptions &options) {
    Planner planner(symbols, options, options.optimize && options.threads && !options.gpu && isa<EntryOp>(op));
    planner.planBlock(op->getRegion(0).front());
    op->setAttr(bytesAttribute, Builder(op).getI64IntegerAttr(planner.arena.size()));
  }

private:
  Planner(SymbolTable &symbols, const PassOptions &options, bool shared)
      : symbols(symbols), options(options), arena(shared) {}

  void planLoop(LoopOp loop) {
    if (loop->hasAttr(parallelAttribute))
      return plan(loop, symbols, options);
    SmallVector<Arena::Place> spares;
    for (Value carried : loop.getResults().take_front(loop.getCarried()))
      spares.push_back(arena.allocate(std::max(roomFor(carried.getType()), placeAlignment)));
    Shape offsets(llvm::map_range(spares, [](Arena::Place spare) { return spare.offset; }));
    loop->setAttr(sparesAttribute, DenseI64ArrayAttr::get(loop.getContext(), offsets));
    planBlock(*loop.getBody());
    for (Arena::Place spare : spares)
      arena.release(spare);
  }

  /// The tensor among `dying` that `result` can be written over, or null.
  Value overwritable(OpResult result, ArrayRef<Value> dying) const {
    auto kernel = dyn_cast<KernelOp>(result.getOwner());
    if (!kernel || !options.optimize || options.gpu)
      return nullptr;
    auto found = llvm::find_if(dying, [&](Value owner) {
      return places.contains(owner) && owner.getDefiningOp() != kernel && owner.getType() == result.getType() &&
             layoutOf(symbols, owner) == layoutOf(symbols, result) && readsInStep(kernel, owner, result);
    });
    return found == dying.end() ? nullptr : *found;
  }

  void planBlock(Block &block) {
    // Fresh memory is needed only from its first use on.
    for (auto empty : llvm::to_vector(block.getOps<EmptyOp>()))
      empty->moveBefore(*empty->user_begin());
    DenseMap<Value, Operation *> lastUse;
    for (Operation &op : block)
      for (Value value : llvm::concat<Value>(op.getOperands(), op.getResults()))
        lastUse[ownerOf(value)] = &op;

    for (Operation &op : block.without_terminator()) {
      if (isa<ReadOp, ConstantOp>(op))
        continue;
      SetVector<Value> dying;
      for (Value value : llvm::concat<Value>(op.getOperands(), op.getResults()))
        if (Value owner = ownerOf(value); owner.getParentBlock() == &block && lastUse[owner] == &op)
          dying.insert(owner);
      for (OpResult result : op.getResults()) {
        if (updatedBy(result) || lastUse[result] == block.getTerminator() || bytesOf(result.getType()) == 0)
          continue;
        Value old = overwritable(result, dying.getArrayRef());
        Arena::Place place = old ? places.at(old) : arena.allocate(roomFor(result.getType()));
        if (old)
          places.erase(old);
        places[result] = place;
        setArenaOffset(result, place.offset);
      }
      if (auto loop = dyn_cast<LoopOp>(op))
        planLoop(loop);
      for (Value owner : dying)
        if (places.contains(owner))
          arena.release(places.at(owner));
    }
  }

  SymbolTable &symbols;
  const PassOptions &options;
  Arena arena;
  DenseMap<Value, Arena::Place> places;
};

} // namespace

LogicalResult planMemory(ModuleOp module, const PassOptions &options) {
  Builder builder(module);
  SymbolTable symbols(module);
  DenseSet<StringRef> written;
  for (auto entry : module.getOps<EntryOp>())
    if (entry.getName() == preparedEntry)
      entry.walk([&](WriteOp write) { written.insert(write.getState()); });
  // The first line is abi::Frame's flag.
  int64_t offset = placeAlignment;
  for (bool own : {true, false}) {
    for (auto state : module.getOps<StateOp>()) {
      if (own != (state.getRole() == Role::random || written.contains(state.getSymName())))
        continue;
      state->setAttr(offsetAttribute, builder.getI64IntegerAttr(offset));
      offset += roomFor(state.getType().clone(layoutOf(symbols, state.getSymName()).room(state.getType().getShape())));
    }
    module->setAttr(own ? ownBytesAttribute : bytesAttribute, builder.getI64IntegerAttr(offset));
  }
  for (auto entry : module.getOps<EntryOp>())
    Planner::plan(entry, symbols, options);
  return success();
}

StatePlace placeOfState(SymbolTable &symbols, Operation *op) {
  auto state = cast<StateOp>(op);
  Layout layout = layoutOf(symbols, state.getSymName());
  StatePlace place{state->getAttrOfType<IntegerAttr>(offsetAttribute).getInt()};
  IndexSpace space;
  Indices index;
  for (auto [dim, size] : llvm::enumerate(state.getType().getShape())) {
    int64_t panel = layout.panel != 0 && dim == layout.order.back() ? layout.panel : 0;
    Shape pieces = panel != 0 && panel < size ? Shape{size / panel, panel} : Shape{size};
    Indices variables;
    for (int64_t extent : pieces)
      variables.push_back(Index::of(space.addVariable(extent)));
    index.push_back(IndexSpace::linearize(variables, pieces));
    llvm::append_range(place.extents, pieces);
  }
  Index address = layout.address(space, state.getType().getShape(), index);
  for (int variable : llvm::seq<int>(place.extents.size()))
    place.strides.push_back(address.factorOf(variable));
  return place;
}

int64_t stateBytes(ModuleOp planned) { return planned->getAttrOfType<IntegerAttr>(bytesAttribute).getInt(); }
int64_t ownBytes(ModuleOp planned) { return planned->getAttrOfType<IntegerAttr>(ownBytesAttribute).getInt(); }

} // namespace gradc
