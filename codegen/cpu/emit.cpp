// A function for each distinct kernel, and one for each entry point that calls them in order.
#include "codegen/cpu/emit.h"

#include "codegen/cpu/kernel.h"
#include "ir/storage.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace gradc::cpu {
namespace {

class ModuleEmitter {
public:
  ModuleEmitter(ModuleOp planned, const Target &target) : planned(planned), symbols(planned), b(planned.getLoc(), target) {
    loops.module = ModuleOp::create(planned.getLoc());
    Type pointer = b.pointerType();
    parallel = addFunction(parallelFunction, {pointer, pointer, pointer, b.getI64Type()});
  }

  Loops run() {
    for (auto entry : planned.getOps<EntryOp>()) {
      emitEntry(entry);
      loops.arenaBytes = std::max(loops.arenaBytes, entry->getAttrOfType<IntegerAttr>(bytesAttribute).getInt());
    }
    if (!loops.parallel)
      parallel.erase();
    return std::move(loops);
  }

private:
  struct Callee {
    LLVM::LLVMFuncOp function;
    int64_t tasks;
  };

  LLVM::LLVMFuncOp addFunction(const Twine &name, ArrayRef<Type> parameters) {
    OpBuilder end = OpBuilder::atBlockEnd(loops.module->getBody());
    auto type = LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()), parameters);
    return LLVM::LLVMFuncOp::create(end, b.getLoc(), name.str(), type);
  }

  Value bytesAfter(Value pointer, int64_t bytes) { return b.advance(pointer, b.getI8Type(), b.integer(bytes)); }
  Value item(Value array, int64_t number) { return b.advance(array, b.pointerType(), b.integer(number)); }
  Value loadPointer(Value from) { return b.load(from, b.pointerType()); }
  /// The fields of abi::Frame are as wide on every target as here.
  Value field(size_t offset) { return bytesAfter(frame, offset); }

  void emitEntry(EntryOp entry) {
    b.setLoc(entry.getLoc());
    LLVM::LLVMFuncOp function = addFunction(entryFunction(entry.getName()), {b.pointerType(), b.pointerType()});
    b.setInsertionPointToStart(function.addEntryBlock(b));
    frame = function.getArgument(0);
    state = loadPointer(field(offsetof(abi::Frame, state)));
    arena = loadPointer(field(offsetof(abi::Frame, arena)));
    scratch = loadPointer(field(offsetof(abi::Frame, scratch)));
    int64_t mostBuffers = 1;
    entry.walk([&](KernelOp kernel) {
      mostBuffers = std::max<int64_t>(mostBuffers, kernel.getNumOperands() + llvm::count_if(kernel.getOps(), [](Operation &op) { return isRoot(&op); }));
    });
    bufferList = LLVM::AllocaOp::create(b, b.pointerType(), b.pointerType(), b.integer(mostBuffers));

    Block &body = *entry.getBody();
    int64_t number = 0;
    for (Value tensor : llvm::concat<Value>(body.getArguments(), body.getTerminator()->getOperands()))
      given[ownerOf(tensor)] = loadPointer(item(function.getArgument(1), number++));

    // Fusion put every check before the first write of state.
    auto firstWrite = llvm::find_if(body, [](Operation &op) { return isa<KernelOp>(op) && !op.getRegion(0).getOps<WriteOp>().empty(); });
    emitOps({body.begin(), firstWrite});
    Value failure = b.load(field(offsetof(abi::Frame, failure)), b.getI64Type());
    b.when(b.equals(failure, abi::noFailure), [&] { emitOps({firstWrite, body.end()}); });
    LLVM::ReturnOp::create(b, ValueRange());
  }

  void emitOps(llvm::iterator_range<Block::iterator> ops) {
    for (Operation &op : ops) {
      b.setLoc(op.getLoc());
      if (auto kernel = dyn_cast<KernelOp>(op))
        emitCall(kernel);
      else if (auto loop = dyn_cast<LoopOp>(op))
        emitLoop(loop);
    }
  }

  void emitLoop(LoopOp loop) {
    int64_t count = loop.getCount(), carried = loop.getCarried();
    Dims spares = loop->getAttrOfType<DenseI64ArrayAttr>(sparesAttribute);
    Values starts = llvm::map_to_vector(loop.getInputs().take_front(carried), [&](Value start) { return pointerTo(start); });
    b.loop(b.integer(0), b.integer(count), starts, [&](Value step, ValueRange current) {
      Value stepsLeft = b.add(b.multiply(step, -1), count - 1);
      auto slice = [&](Value sequence) {
        Value bytes = b.multiply(loop.getReverse() ? stepsLeft : step, bytesOf(sequence.getType()) / count);
        return b.advance(pointerTo(sequence), b.getI8Type(), bytes);
      };
      for (auto [number, argument] : llvm::enumerate(loop.getBody()->getArguments()))
        if (!loop.isInvariant(number))
          given[argument] = loop.isScanned(number) ? slice(loop.getOperand(number)) : current[number];
      // The last step must land in the results.
      Value toSpare = arith::TruncIOp::create(b, b.getI1Type(), stepsLeft);
      Values next;
      for (auto [number, yielded, result] : llvm::enumerate(loop.getYielded(), loop.getResults())) {
        if (number < carried)
          next.push_back(arith::SelectOp::create(b, toSpare, bytesAfter(arena, spares[number]), pointerTo(result)));
        given[ownerOf(yielded)] = number < carried ? next.back() : slice(result);
      }
      emitOps(*loop.getBody());
      return next;
    });
  }

  void emitCall(KernelOp kernel) {
    Nest nest = buildNest(kernel, symbols, [&](StringRef message) {
      auto [known, isNew] = checkNumbers.try_emplace(message, loops.checks.size());
      if (isNew)
        loops.checks.push_back(message.str());
      return known->second;
    });
    auto [function, tasks] = emitKernel(nest);
    for (auto [number, buffer] : llvm::enumerate(nest.buffers))
      b.store(pointerTo(buffer), item(bufferList, number));
    loops.parallel |= tasks > 1;
    if (tasks > 1)
      LLVM::CallOp::create(b, parallel, ValueRange{frame, LLVM::AddressOfOp::create(b, function), bufferList, b.integer(tasks)});
    else
      LLVM::CallOp::create(b, function, ValueRange{bufferList, scratch, b.integer(0), b.integer(1)});
  }

  Value pointerTo(const Nest::Buffer &buffer) {
    if (buffer.tensor)
      return pointerTo(buffer.tensor);
    return buffer.state ? pointerTo(buffer.state.getValue()) : field(offsetof(abi::Frame, failure));
  }

  Value pointerTo(StringRef stateName) {
    return bytesAfter(state, symbols.lookup(stateName)->getAttrOfType<IntegerAttr>(offsetAttribute).getInt());
  }

  Value pointerTo(Value tensor) {
    tensor = ownerOf(tensor);
    if (Value pointer = given.lookup(tensor))
      return pointer;
    if (auto read = tensor.getDefiningOp<ReadOp>())
      return pointerTo(read.getState());
    if (auto constant = tensor.getDefiningOp<ConstantOp>())
      return LLVM::AddressOfOp::create(b, globalFor(constant.getValue()));
    return bytesAfter(arena, arenaOffset(cast<OpResult>(tensor)).value_or(0));
  }

  LLVM::GlobalOp globalFor(DenseElementsAttr table) {
    LLVM::GlobalOp &global = globals[table];
    if (global)
      return global;
    std::string bytes(table.getRawData().begin(), table.getRawData().end());
    if (table.getElementType().isInteger(1))
      bytes.assign(table.value_begin<bool>(), table.value_end<bool>());
    OpBuilder start = OpBuilder::atBlockBegin(loops.module->getBody());
    return global = LLVM::GlobalOp::create(start, b.getLoc(), LLVM::LLVMArrayType::get(b.getI8Type(), bytes.size()),
                                           /*isConstant=*/true, LLVM::Linkage::Private,
                                           "table." + std::to_string(globals.size()), b.getStringAttr(bytes), 64);
  }

  /// The kernel's number, and the name of its node for profilers.
  std::string nextKernelName() const {
    std::string name = "kernel." + std::to_string(kernelCount);
    if (auto node = b.getLoc()->findInstanceOf<NameLoc>())
      name += "." + std::string(node.getName().getValue().take_front(48));
    llvm::replace_copy_if(name, name.begin(), [](char c) { return !llvm::isAlnum(c) && c != '.'; }, '_');
    return name;
  }

  Callee emitKernel(const Nest &nest) {
    OpBuilder::InsertionGuard guard(b);
    auto function = addFunction(nextKernelName(), {b.pointerType(), b.pointerType(), b.getI64Type(), b.getI64Type()});
    function.setLinkage(LLVM::Linkage::Internal);
    function.setNoInline(true);
    b.setInsertionPointToStart(function.addEntryBlock(b));
    KernelArguments arguments{{}, function.getArgument(1), function.getArgument(2), function.getArgument(3)};
    for (int64_t number : llvm::seq(nest.buffers.size()))
      arguments.buffers.push_back(loadPointer(item(function.getArgument(0), number)));
    KernelNeeds needs = (nest.contraction >= 0 ? emitContraction : emitRows)(b, nest, arguments);
    LLVM::ReturnOp::create(b, ValueRange());
    loops.scratchBytes = std::max(loops.scratchBytes, needs.scratchBytes);

    llvm::hash_code hash{};
    function.getBody().walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
      if (op->getNumRegions() == 0 && isOpTriviallyDead(op))
        op->erase();
      else
        hash = llvm::hash_combine(hash, op->getName(), op->hashProperties());
    });
    for (LLVM::LLVMFuncOp twin : kernels[hash]) {
      if (OperationEquivalence::isRegionEquivalentTo(&twin.getBody(), &function.getBody(), OperationEquivalence::IgnoreLocations)) {
        function.erase();
        return {twin, needs.tasks};
      }
    }
    kernels[hash].push_back(function);
    ++kernelCount;
    return {function, needs.tasks};
  }

  ModuleOp planned;
  SymbolTable symbols;
  Builder b;
  Loops loops;
  LLVM::LLVMFuncOp parallel;
  llvm::StringMap<int64_t> checkNumbers;
  DenseMap<Attribute, LLVM::GlobalOp> globals;
  std::map<size_t, SmallVector<LLVM::LLVMFuncOp>> kernels;
  int kernelCount = 0;

  // In the entry point that is being emitted.
  Value frame, state, arena, scratch, bufferList;
  /// The tensors whose memory a block gets from outside.
  DenseMap<Value, Value> given;
};

} // namespace

Loops emitLoops(ModuleOp planned, const Target &target) {
  planned.getContext()->loadDialect<arith::ArithDialect, LLVM::LLVMDialect, math::MathDialect, scf::SCFDialect, vector::VectorDialect>();
  return ModuleEmitter(planned, target).run();
}

} // namespace gradc::cpu
