// Gives each state its offset, and each tensor between kernels its offset in the arena. Memory is reused as soon as
// its last reader has run. It expects kernels with layouts.
#include "ir/storage.h"
#include "passes/passes.h"

using namespace mlir;

namespace gradc {
namespace {

/// A cache line, so that no two tensors share one and every vector is aligned.
constexpr int64_t alignment = 64;

int64_t roomFor(Type tensor) { return llvm::alignTo(bytesOf(tensor), alignment); }

class Arena {
public:
  /// Takes the smallest gap that fits, or else grows.
  int64_t allocate(int64_t bytes) {
    auto best = gaps.end();
    for (auto gap = gaps.begin(); gap != gaps.end(); ++gap)
      if (gap->second >= bytes && (best == gaps.end() || gap->second < best->second))
        best = gap;
    if (best == gaps.end()) {
      release(std::exchange(size, size + bytes), bytes);
      best = std::prev(gaps.end());
      size = best->first + bytes;
      best->second = bytes;
    }
    auto [offset, length] = *best;
    gaps.erase(best);
    if (length > bytes)
      gaps[offset + bytes] = length - bytes;
    return offset;
  }

  void release(int64_t offset, int64_t bytes) {
    if (auto next = gaps.find(offset + bytes); next != gaps.end()) {
      bytes += next->second;
      gaps.erase(next);
    }
    auto gap = gaps.emplace(offset, bytes).first;
    if (gap != gaps.begin() && std::prev(gap)->first + std::prev(gap)->second == offset) {
      std::prev(gap)->second += bytes;
      gaps.erase(gap);
    }
  }

  int64_t size = 0;

private:
  /// Offset to length.
  std::map<int64_t, int64_t> gaps;
};

void planBlock(Block &block, Arena &arena);

void planOwnArena(Operation *op) {
  Arena arena;
  planBlock(op->getRegion(0).front(), arena);
  op->setAttr(bytesAttribute, Builder(op).getI64IntegerAttr(arena.size));
}

void planLoop(LoopOp loop, Arena &arena) {
  if (loop->hasAttr(parallelAttribute))
    return planOwnArena(loop);
  auto room = [&](int64_t carried) { return std::max(roomFor(loop.getResult(carried).getType()), alignment); };
  Shape spares;
  for (int64_t carried : llvm::seq(loop.getCarried()))
    spares.push_back(arena.allocate(room(carried)));
  loop->setAttr(sparesAttribute, DenseI64ArrayAttr::get(loop.getContext(), spares));
  planBlock(*loop.getBody(), arena);
  for (auto [carried, offset] : llvm::enumerate(spares))
    arena.release(offset, room(carried));
}

void planBlock(Block &block, Arena &arena) {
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
    for (OpResult result : op.getResults())
      if (!updatedBy(result) && lastUse[result] != block.getTerminator() && bytesOf(result.getType()) > 0)
        setArenaOffset(result, arena.allocate(roomFor(result.getType())));
    if (auto loop = dyn_cast<LoopOp>(op))
      planLoop(loop, arena);
    for (Value value : llvm::concat<Value>(op.getOperands(), op.getResults())) {
      auto owner = dyn_cast<OpResult>(ownerOf(value));
      if (owner && owner.getParentBlock() == &block && lastUse[owner] == &op && arenaOffset(owner)) {
        arena.release(*arenaOffset(owner), roomFor(owner.getType()));
        lastUse[owner] = nullptr;
      }
    }
  }
}

} // namespace

LogicalResult planMemory(ModuleOp module, const PassOptions &) {
  Builder builder(module);
  SymbolTable symbols(module);
  // The first line is abi::Frame's flag.
  int64_t offset = alignment;
  for (auto state : module.getOps<StateOp>()) {
    state->setAttr(offsetAttribute, builder.getI64IntegerAttr(offset));
    offset += roomFor(state.getType().clone(layoutOf(symbols, state.getSymName()).room(state.getType().getShape())));
  }
  module->setAttr(bytesAttribute, builder.getI64IntegerAttr(offset));
  for (auto entry : module.getOps<EntryOp>())
    planOwnArena(entry);
  return success();
}

StatePlace placeOfState(Operation *op) {
  auto state = cast<StateOp>(op);
  SymbolTable symbols(state->getParentOp());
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

} // namespace gradc
