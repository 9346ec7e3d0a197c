// Gives each state its offset, and each tensor between kernels its offset in the arena. Memory is reused once its last
// reader has run, or by that reader itself. It expects kernels with layouts.
#include "ir/analysis/liveness.h"
#include "passes/memory/arena.h"
#include "passes/passes.h"

using namespace mlir;

namespace gradc {
namespace {

/// Plans the arena of an entry point or of a parallel loop's step.
class Planner {
public:
  static void plan(Operation *op, SymbolTable &symbols, const PassOptions &options) {
    Planner planner(symbols, options, isa<EntryOp>(op) && options.target.cores > 1);
    planner.planBlock(op->getRegion(0).front());
    attach<ArenaAttr>(op, planner.arena.size());
  }

private:
  Planner(SymbolTable &symbols, const PassOptions &options, bool shared)
      : symbols(symbols), options(options), reuses(options.optimize && !options.target.gpu),
        arena(options.target, reuses && shared) {}

  void planLoop(LoopOp loop) {
    if (loop.getParallel())
      return plan(loop, symbols, options);
    SmallVector<Arena::Place> doubleBuffers;
    for (Value carried : loop.getResults().take_front(loop.getCarried()))
      doubleBuffers.push_back(arena.allocate(std::max(roomFor(carried.getType()), placeAlignment)));
    attach<DoubleBuffersAttr>(loop, llvm::map_to_vector(doubleBuffers, std::mem_fn(&Arena::Place::offset)));
    planBlock(*loop.getBody());
    for (Arena::Place place : doubleBuffers)
      arena.release(place);
  }

  /// The place of a `dying` tensor that `result` can be written over, or else a new one.
  Arena::Place placeFor(OpResult result, ArrayRef<Value> dying) {
    for (Value owner : dying) {
      if (reuses && places.contains(owner) && canOverwrite(symbols, result, owner)) {
        Arena::Place place = places.at(owner);
        places.erase(owner);
        return place;
      }
    }
    return arena.allocate(roomFor(result.getType()));
  }

  void planBlock(Block &block) {
    // Fresh memory is needed only from its first use on.
    for (auto empty : llvm::to_vector(block.getOps<EmptyOp>()))
      empty->moveBefore(*empty->user_begin());
    Liveness liveness(block);
    for (Operation &op : block.without_terminator()) {
      SetVector<Value> dying = liveness.dyingAt(&op);
      Shape offsets(op.getNumResults(), -1);
      for (auto [result, offset] : llvm::zip_equal(op.getResults(), offsets)) {
        if (!liveness.needsPlace(result))
          continue;
        Arena::Place place = placeFor(result, dying.getArrayRef());
        places[result] = place;
        offset = place.offset;
      }
      if (llvm::count(offsets, -1) < offsets.size())
        attach<OffsetsAttr>(&op, offsets);
      if (auto loop = dyn_cast<LoopOp>(op))
        planLoop(loop);
      for (Value owner : dying)
        if (places.contains(owner))
          arena.release(places.at(owner));
    }
  }

  SymbolTable &symbols;
  const PassOptions &options;
  bool reuses;
  Arena arena;
  DenseMap<Value, Arena::Place> places;
};

} // namespace

void planMemory(ModuleOp module, const PassOptions &options) {
  SymbolTable symbols(module);
  DenseSet<StringRef> own = ownState(module);
  // The first line is abi::Frame's flag.
  int64_t end = placeAlignment;
  auto place = [&](bool owned) {
    for (auto state : module.getOps<StateOp>())
      if (own.contains(state.getSymName()) == owned)
        attach<OffsetsAttr>(state, std::exchange(end, end + roomFor(symbols, state)));
    return end;
  };
  int64_t ownEnd = place(true);
  attach<StateSizeAttr>(module, place(false), ownEnd);
  for (auto entry : module.getOps<EntryOp>())
    Planner::plan(entry, symbols, options);
}

} // namespace gradc
