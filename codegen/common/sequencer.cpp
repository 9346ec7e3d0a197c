#include "codegen/common/sequencer.h"

#include "codegen/common/loops.h"
#include "ir/graph/entries.h"
#include "ir/kernel/storage.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace gradc {

Nest Emission::nestOf(KernelOp kernel) {
  return buildNest(kernel, symbols, [&](StringRef message) {
    auto [known, isNew] = checkNumbers.try_emplace(message, checks.size());
    if (isNew)
      checks.push_back(message.str());
    return known->second;
  });
}

std::string Emission::bytesOf(DenseElementsAttr table) {
  if (table.getElementType().isInteger(1))
    return {table.value_begin<bool>(), table.value_end<bool>()};
  return {table.getRawData().begin(), table.getRawData().end()};
}

Value Sequencer::pointerTo(Buffer buffer) {
  if (buffer.tensor)
    buffer.tensor = ownerOf(buffer.tensor);
  Value pointer = given.lookup(buffer.tensor);
  return pointer ? pointer : place(buffer);
}

Values Sequencer::pointersTo(ArrayRef<Buffer> buffers) {
  return llvm::map_to_vector(buffers, [&](const Buffer &buffer) { return pointerTo(buffer); });
}

void Sequencer::giveSlices(LoopOp loop, Value position) {
  auto slice = [&](Value sequence) {
    return b.advance(pointerTo({sequence}), b.getI8Type(),
                     b.multiply(position, bytesOf(sequence.getType()) / loop.getCount()));
  };
  for (auto [number, argument] : llvm::enumerate(loop.getBody()->getArguments()))
    if (loop.isScanned(number))
      given[argument] = slice(loop.getOperand(number));
  for (auto [yielded, result] :
       llvm::drop_begin(llvm::zip_equal(loop.getYielded(), loop.getResults()), loop.getCarried()))
    given[ownerOf(yielded)] = slice(result);
}

void Sequencer::emitLoop(LoopOp loop) {
  Dims doubleBuffers = attached<DoubleBuffersAttr>(loop).getOffsets();
  Values starts;
  for (Value start : loop.getInputs().take_front(loop.getCarried()))
    starts.push_back(pointerTo({start}));
  b.loop(b.integer(0), b.integer(loop.getCount()), starts, [&](Value step, ValueRange current) {
    Value stepsLeft = b.add(b.multiply(step, -1), loop.getCount() - 1);
    giveSlices(loop, loop.getReverse() ? stepsLeft : step);
    // The last step must land in the results.
    Value toOther = arith::TruncIOp::create(b, b.getI1Type(), stepsLeft);
    Values next;
    for (auto [number, pointer] : llvm::enumerate(current)) {
      Value other = pointerTo({.inArena = doubleBuffers[number]});
      next.push_back(arith::SelectOp::create(b, toOther, other, pointerTo({loop.getResult(number)})));
      given[loop.getBody()->getArgument(number)] = pointer;
      given[ownerOf(loop.getYielded()[number])] = next.back();
    }
    Value runs = b.always();
    if (loop.getPredicated())
      runs = b.equals(b.load(given.at(loop.getBody()->getArgument(0)), b.getI8Type()), 1);
    b.when(runs, [&] { emitOps(*loop.getBody()); });
    return next;
  });
}

void Sequencer::emitStep(LoopOp loop, Value step, Value arena) {
  giveSlices(loop, step);
  loop.getBody()->walk([&](Operation *op) {
    for (OpResult result : op->getResults())
      if (std::optional<int64_t> offset = arenaOffset(result))
        given[result] = b.bytesAfter(arena, *offset);
  });
  emitOps(*loop.getBody());
}

LLVM::LLVMFuncOp EntrySequencer::define(const Twine &symbol, function_ref<void()> emit) {
  OpBuilder::InsertionGuard guard(b);
  std::tuple outer(frame, tensors, state, weights, arena, scratch);
  Type pointer = b.pointerType();
  auto function = emission.host.add(b.getLoc(), symbol, {pointer, pointer});
  b.setInsertionPointToStart(function.addEntryBlock(b));
  frame = function.getArgument(0);
  tensors = function.getArgument(1);
  state = b.load(field(offsetof(abi::Frame, state)), pointer);
  weights = b.load(field(offsetof(abi::Frame, weights)), pointer);
  arena = b.load(field(offsetof(abi::Frame, arena)), pointer);
  scratch = b.load(field(offsetof(abi::Frame, scratch)), pointer);
  emit();
  LLVM::ReturnOp::create(b, ValueRange());
  std::tie(frame, tensors, state, weights, arena, scratch) = outer;
  return function;
}

void EntrySequencer::emitEntry(EntryOp entry) {
  b.setLoc(entry.getLoc());
  name = entryFunction(uniqueName(entry));
  Block &body = *entry.getBody();
  int64_t number = 0;
  for (Value tensor : llvm::concat<Value>(body.getArguments(), body.getTerminator()->getOperands()))
    places[ownerOf(tensor)] = number++;
  define(name, [&] { emitBody(body); });
}

void EntrySequencer::emitApart(function_ref<void()> emit) {
  LLVM::LLVMFuncOp part = define(name + ".part" + Twine(parts++), emit);
  part.setLinkage(LLVM::Linkage::Internal);
  part.setNoInline(true);
  LLVM::CallOp::create(b, part, ValueRange{frame, tensors});
}

Value EntrySequencer::place(const Buffer &buffer) {
  auto [tensor, table, base, offset] = locate(buffer);
  if (tensor)
    return b.load(b.item(tensors, *tensor), b.pointerType());
  return table ? placeTable(table) : base ? b.bytesAfter(base, offset) : placeFailure();
}

EntrySequencer::Address EntrySequencer::locate(const Buffer &buffer) {
  if (auto found = places.find(buffer.tensor); found != places.end())
    return {.tensor = found->second};
  if (buffer.inArena)
    return {.base = arena, .offset = *buffer.inArena};
  if (buffer.state) {
    auto declaration = emission.symbols.lookup<StateOp>(buffer.state.getAttr());
    int64_t offset = offsetOf(declaration);
    bool own = offset < ownBytes(declaration->getParentOfType<ModuleOp>());
    return {.base = own ? state : weights, .offset = offset};
  }
  if (!buffer.tensor)
    return {};
  if (auto read = buffer.tensor.getDefiningOp<ReadOp>())
    return locate({.state = read.getStateAttr()});
  if (auto constant = buffer.tensor.getDefiningOp<ConstantOp>())
    return {.table = constant.getValue()};
  // An empty tensor has no place, and needs none.
  return locate({.inArena = arenaOffset(cast<OpResult>(buffer.tensor)).value_or(0)});
}

Value PointerList::fill(LoopBuilder &b, ValueRange pointers, size_t room) {
  if (!list || size < pointers.size() + room) {
    OpBuilder::InsertionGuard guard(b);
    Operation *user = b.getBlock()->getParentOp();
    auto function = isa<LLVM::LLVMFuncOp>(user) ? user : user->getParentOfType<LLVM::LLVMFuncOp>();
    b.setInsertionPointToStart(&function->getRegion(0).front());
    size = llvm::PowerOf2Ceil(pointers.size() + room + 16);
    list = LLVM::AllocaOp::create(b, b.pointerType(), b.pointerType(), b.integer(size));
  }
  for (auto [number, pointer] : llvm::enumerate(pointers))
    b.store(pointer, b.item(list, number));
  return list;
}

} // namespace gradc
