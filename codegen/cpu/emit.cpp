// A function for each distinct kernel, and one for each entry point that calls them in order.
#include "codegen/cpu/emit.h"

#include "codegen/cpu/kernel.h"
#include "codegen/cpu/probes.h"
#include "ir/graph/entries.h"
#include "ir/kernel/storage.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace gradc::cpu {
namespace {

/// An abi::Kernel, and what to call it with.
struct Callee {
  LLVM::LLVMFuncOp function;
  std::vector<Buffer> buffers;
  int64_t tasks, scratchBytes;
  /// It is a parallel loop that can share out its own kernels, and takes a pool before its buffers.
  bool nests = false;
};

/// `emit` fills in the body, given the list of buffers.
template <typename Emit>
LLVM::LLVMFuncOp define(Emission &emission, Operation *op, Emit emit) {
  LoopBuilder &b = emission.b;
  OpBuilder::InsertionGuard guard(b);
  b.setLoc(op->getLoc());
  auto function =
      emission.host.addKernel(op->getLoc(), {b.pointerType(), b.pointerType(), b.getI64Type(), b.getI64Type()});
  function.setLinkage(LLVM::Linkage::Internal);
  function.setNoInline(true);
  b.setInsertionPointToStart(function.addEntryBlock(b));
  emit(function.getArgument(0),
       KernelArguments{{}, function.getArgument(1), function.getArgument(2), function.getArgument(3)});
  LLVM::ReturnOp::create(b, ValueRange());
  return emission.host.share(function);
}

Callee defineKernel(Emission &emission, KernelOp kernel) {
  LoopBuilder &b = emission.b;
  Nest nest = emission.nestOf(kernel);
  Callee callee{.buffers = nest.buffers, .tasks = tasksOf(kernel)};
  callee.function = define(emission, kernel, [&](Value list, KernelArguments arguments) {
    for (int64_t number : llvm::seq(nest.buffers.size()))
      arguments.buffers.push_back(b.load(b.item(list, number), b.pointerType()));
    Attribute schedule = kernel.getScheduleAttr();
    callee.scratchBytes = nest.contraction >= 0
                              ? emitGemm(b, nest, cast<GemmScheduleAttr>(schedule), arguments)
                              : emitLoopNest(b, std::move(nest), cast<LoopScheduleAttr>(schedule), arguments);
  });
  return callee;
}

void callAlone(LoopBuilder &b, const Callee &callee, Value list, Value scratch) {
  LLVM::CallOp::create(b, callee.function, ValueRange{list, scratch, b.integer(0), b.integer(callee.tasks)});
}

/// A kernel whose tasks are the steps of a parallel loop. Each step's arena is in its thread's scratch memory.
class Steps : public Sequencer {
public:
  using Sequencer::Sequencer;

  Callee run(LoopOp loop) {
    callee.nests = takesStepsInTurn(loop);
    callee.function = define(emission, loop, [&](Value list, const KernelArguments &arguments) {
      ownBuffers = list;
      pool = callee.nests ? b.load(list, b.pointerType()) : nullptr;
      scratch = b.bytesAfter(arguments.scratch, arenaBytesOf(loop));
      b.loop(arguments.begin, arguments.end, [&](Value step) { emitStep(loop, step, arguments.scratch); });
    });
    callee.tasks = loop.getCount();
    callee.scratchBytes += arenaBytesOf(loop);
    return callee;
  }

private:
  /// On as many threads as the target has cores.
  bool takesStepsInTurn(LoopOp loop) const { return abi::takesStepsInTurn(loop.getCount(), b.target.cores); }

  void emitOps(Ops ops) override {
    for (Operation &op : ops) {
      if (auto kernel = dyn_cast<KernelOp>(op)) {
        Callee inner = defineKernel(emission, kernel);
        callee.scratchBytes = std::max(callee.scratchBytes, inner.scratchBytes);
        Value buffers = list.fill(b, pointersTo(inner.buffers));
        if (pool && inner.tasks > 1)
          LLVM::CallOp::create(b, TypeRange(), parallelOnFunction,
                               ValueRange{pool, LLVM::AddressOfOp::create(b, inner.function), buffers, scratch,
                                          b.integer(inner.tasks)});
        else
          callAlone(b, inner, buffers, scratch);
      } else if (auto loop = dyn_cast<LoopOp>(op)) {
        emitLoop(loop);
      }
    }
  }

  Value place(const Buffer &buffer) override {
    callee.buffers.push_back(buffer);
    return b.load(b.item(ownBuffers, callee.nests + callee.buffers.size() - 1), b.pointerType());
  }

  Callee callee{};
  Value ownBuffers, scratch, pool;
  PointerList list;
};

class Entry : public EntrySequencer {
public:
  Entry(Emission &emission, Loops &loops, DenseMap<Attribute, LLVM::GlobalOp> &tables,
        std::optional<Probes> &probes)
      : EntrySequencer(emission), loops(loops), tables(tables), probes(probes) {}

private:
  /// The flag at the start of the state says whether `prepare` has run since anything else did.
  void keepDerivedState(EntryOp entry) {
    EntryOp prepare = presets::prepare.firstIn(entry->getParentOfType<ModuleOp>());
    if (!prepare)
      return;
    if (!isInference(entry))
      return b.store(b.integer(entry == prepare), state);
    b.when(b.equals(b.load(state, b.getI64Type()), 0), [&] {
      LLVM::CallOp::create(b, TypeRange(), entryFunction(uniqueName(prepare)),
                           ValueRange{frame, LLVM::ZeroOp::create(b, b.pointerType())});
    });
  }

  void emitBody(Block &body) override {
    keepDerivedState(cast<EntryOp>(body.getParentOp()));
    emitInParts({body.begin(), firstWrite(body)});
    b.when(b.equals(b.load(placeFailure(), b.getI64Type()), abi::noFailure),
           [&] { emitInParts({firstWrite(body), body.end()}); });
  }

  /// The time that LLVM takes grows faster than the length of a function.
  void emitInParts(Ops ops) {
    constexpr size_t longestPart = 64;
    std::vector<Block::iterator> starts{ops.begin()};
    size_t calls = 0;
    for (Operation &op : ops)
      if (isa<KernelOp, LoopOp>(op) && calls++ == starts.size() * longestPart)
        starts.push_back(op.getIterator());
    if (starts.size() == 1)
      return emitOps(ops);
    starts.push_back(ops.end());
    for (size_t part = 1; part < starts.size(); ++part) {
      llvm::SaveAndRestore ownList(list, PointerList());
      emitApart([&] { emitOps({starts[part - 1], starts[part]}); });
    }
  }

  void emitOps(Ops ops) override {
    for (Operation &op : ops) {
      if (auto kernel = dyn_cast<KernelOp>(op))
        call(op, defineKernel(emission, kernel));
      else if (auto loop = dyn_cast<LoopOp>(op); loop && loop.getParallel())
        call(op, Steps(emission).run(loop));
      else if (loop)
        emitLoop(loop);
    }
  }

  void call(Operation &kernel, Callee callee) {
    loops.functions[&kernel] = callee.function.getSymName();
    if (probes)
      probes->announce(&kernel, callee.function.getSymName(), callee.nests);
    loops.scratchBytes = std::max(loops.scratchBytes, callee.scratchBytes);
    Values pointers = pointersTo(callee.buffers);
    if (callee.nests)
      pointers.insert(pointers.begin(), LLVM::ZeroOp::create(b, b.pointerType()));
    Value buffers = list.fill(b, pointers);
    if (!callee.nests && (callee.tasks == 1 || b.target.cores == 1))
      return callAlone(b, callee, buffers, scratch);
    loops.parallel = true;
    Value function = LLVM::AddressOfOp::create(b, callee.function);
    LLVM::CallOp::create(b, TypeRange(), callee.nests ? parallelStepsFunction : parallelFunction, ValueRange{frame, function, buffers, b.integer(callee.tasks)});
  }

  Value placeFailure() override { return field(offsetof(abi::Frame, failure)); }

  Value placeTable(DenseElementsAttr table) override {
    LLVM::GlobalOp &global = tables[table];
    if (!global) {
      std::string bytes = Emission::bytesOf(table);
      OpBuilder start = OpBuilder::atBlockBegin(emission.host.module->getBody());
      global =
          LLVM::GlobalOp::create(start, b.getLoc(), LLVM::LLVMArrayType::get(b.getI8Type(), bytes.size()),
                                 /*isConstant=*/true, LLVM::Linkage::Private, "table" + std::to_string(tables.size()),
                                 b.getStringAttr(bytes), /*alignment=*/64);
    }
    return LLVM::AddressOfOp::create(b, global);
  }

  Loops &loops;
  DenseMap<Attribute, LLVM::GlobalOp> &tables;
  std::optional<Probes> &probes;
  PointerList list;
};

} // namespace

Loops emitLoops(ModuleOp planned, const TargetModel &target, bool probed) {
  Emission emission(planned, target);
  Type pointer = emission.b.pointerType(), count = emission.b.getI64Type();
  for (const char *name : {parallelFunction, parallelStepsFunction})
    emission.host.add(planned.getLoc(), name, {pointer, pointer, pointer, count});
  emission.host.add(planned.getLoc(), parallelOnFunction, {pointer, pointer, pointer, pointer, count});
  DenseMap<Attribute, LLVM::GlobalOp> tables;
  std::optional<Probes> probes;
  if (probed)
    probes.emplace(emission);
  Loops loops;
  for (auto entry : planned.getOps<EntryOp>()) {
    Entry(emission, loops, tables, probes).emitEntry(entry);
    loops.arenaBytes = std::max(loops.arenaBytes, arenaBytesOf(entry));
  }
  loops.module = std::move(emission.host.module);
  loops.checks = std::move(emission.checks);
  return loops;
}

} // namespace gradc::cpu
