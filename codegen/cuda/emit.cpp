// A GPU kernel for each distinct launch, and host code for each entry point that launches them in order.
#include "codegen/cuda/emit.h"

#include "codegen/common/sequencer.h"
#include "codegen/cuda/emitter.h"
#include "ir/kernel/storage.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;

namespace gradc::cuda {
namespace {

constexpr unsigned globalSpace = 1, sharedSpace = 3;
/// Where the steps of a parallel loop need their arenas in global memory, only this many blocks take turns at them.
constexpr int64_t mostArenas = 256;

/// A kernel's nest, and the emitter of its schedule.
struct Work {
  Work(Emission &emission, KernelOp kernel) : nest(emission.nestOf(kernel)) {
    TypeSwitch<Attribute>(kernel.getScheduleAttr())
        .Case<GpuGemmScheduleAttr, GpuTransposeScheduleAttr, GpuLoopScheduleAttr>(
            [&](auto schedule) { emitter = emitterFor(emission.b, nest, schedule); });
  }

  Nest nest;
  std::unique_ptr<Emitter> emitter;
};

struct DeviceEmission : Emission {
  DeviceEmission(ModuleOp planned, const TargetModel &target) : Emission(planned, target), kernels(planned.getLoc()) {
    b.setInsertionPointToStart(kernels.module->getBody());
    shared = LLVM::GlobalOp::create(b, LLVM::LLVMArrayType::get(b.getI8Type(), 0), /*isConstant=*/false,
                                    LLVM::Linkage::External, "shared_memory", Attribute(), accessBytes, sharedSpace);
    launch = host.add(planned.getLoc(), launchFunction, {b.pointerType(), b.getI64Type(), b.pointerType()});
  }

  Functions kernels;
  DenseSet<Operation *> guarded;
  LLVM::GlobalOp shared;
  LLVM::LLVMFuncOp launch;
  DenseMap<Attribute, int64_t> tableOffsets;
  Device device;
};

/// The kernel of one launch. Each buffer that it turns out to need becomes a parameter.
class KernelEmitter : public Sequencer {
public:
  /// The arena is free from `arenaEnd` on.
  KernelEmitter(DeviceEmission &emission, int64_t arenaEnd) : Sequencer(emission), all(emission), arenaEnd(arenaEnd) {}

  Kernel run(LaunchKind kind, ArrayRef<Operation *> ops) {
    OpBuilder::InsertionGuard guard(b);
    b.setLoc(ops[0]->getLoc());
    function = all.kernels.addKernel(b.getLoc(), {});
    function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(), b.getUnitAttr());
    function->setAttr(NVVM::NVVMDialect::getMaxntidAttrName(), b.getDenseI32ArrayAttr(blockThreads));
    b.setInsertionPointToStart(function.addEntryBlock(b));
    blockNumber = arith::ExtUIOp::create(b, b.getI64Type(), NVVM::BlockIdXOp::create(b, b.getI32Type()));
    thread = arith::ExtUIOp::create(b, b.getI64Type(), NVVM::ThreadIdXOp::create(b, b.getI32Type()));
    shared = LLVM::AddressOfOp::create(b, all.shared);
    for (Operation *op : ops)
      op->walk([&](KernelOp kernel) {
        sharedBytes = std::max(sharedBytes, work.try_emplace(kernel, all, kernel).first->second.emitter->sharedBytes);
      });

    if (kind == LaunchKind::side_by_side)
      emitSideBySide(ops);
    else if (kind == LaunchKind::steps)
      emitSteps(cast<LoopOp>(ops[0]));
    else
      emitOps({ops.front()->getIterator(), std::next(ops.back()->getIterator())});
    LLVM::ReturnOp::create(b, ValueRange());

    auto types = llvm::to_vector(function.getBody().getArgumentTypes());
    function.setFunctionType(LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()), types));
    if (!llvm::isInt<32>(blocks))
      throw UserError(errorMessage(function.getLoc(), "it needs more blocks than a GPU's grid can hold"));
    return {all.kernels.share(function).getName().str(), blocks, sharedBytes, static_cast<int64_t>(parameters.size())};
  }

  std::vector<Buffer> parameters;
  int64_t extraArenaBytes = 0;

private:
  Value place(const Buffer &buffer) override {
    size_t number = llvm::find(parameters, buffer) - parameters.begin();
    if (number == parameters.size()) {
      parameters.push_back(buffer);
      function.getBody().addArgument(LLVM::LLVMPointerType::get(b.getContext(), globalSpace), function.getLoc());
    }
    return function.getArgument(number);
  }

  void emitBlock(KernelOp kernel, Value number) {
    const auto &[nest, emitter] = work.at(kernel);
    Values buffers = pointersTo(nest.buffers);
    // In a loop, a tensor may be one slice of many.
    auto alignments = llvm::map_to_vector(nest.buffers, [&](Buffer buffer) -> int {
      bool sliced = buffer.tensor && isa<LoopOp>(buffer.tensor.getParentBlock()->getParentOp());
      return sliced ? std::gcd(accessBytes, gradc::bytesOf(buffer.tensor.getType())) : accessBytes;
    });
    auto emit = [&] { emitter->emit({Point(b, nest, buffers, alignments), number, thread, shared}); };
    if (all.guarded.contains(kernel))
      b.when(b.equals(b.load(pointerTo({}), b.getI64Type()), abi::noFailure), emit);
    else
      emit();
  }

  void emitSideBySide(ArrayRef<Operation *> kernels) {
    blocks = 0;
    for (auto kernel : llvm::map_range(kernels, llvm::CastTo<KernelOp>)) {
      int64_t count = tasksOf(kernel);
      Value number = b.add(blockNumber, -std::exchange(blocks, blocks + count));
      if (kernels.size() == 1)
        emitBlock(kernel, number);
      else
        b.when(b.below(number, count), [&] { emitBlock(kernel, number); });
    }
  }

  /// This block does all of the work.
  void emitOps(Ops ops) override {
    for (Operation &op : ops) {
      if (auto loop = dyn_cast<LoopOp>(op)) {
        emitLoop(loop);
      } else if (auto kernel = dyn_cast<KernelOp>(op)) {
        b.loop(b.integer(0), b.integer(tasksOf(kernel)), [&](Value number) {
          emitBlock(kernel, number);
          barrier(b);
        });
      }
    }
  }

  void emitSteps(LoopOp loop) {
    int64_t bytes = arenaBytesOf(loop), start = llvm::alignTo(sharedBytes, 64);
    blocks = loop.getCount();
    if (start + bytes <= b.target.gpu->sharedBytes) {
      sharedBytes = start + bytes;
      return emitStep(loop, blockNumber, b.bytesAfter(shared, start));
    }
    blocks = std::min(blocks, mostArenas);
    extraArenaBytes = blocks * bytes;
    Value arena = b.advance(pointerTo({.inArena = arenaEnd}), b.getI8Type(), b.multiply(blockNumber, bytes));
    Value turns = b.divide(b.add(b.multiply(blockNumber, -1), loop.getCount() + blocks - 1), blocks);
    b.loop(b.integer(0), turns,
           [&](Value turn) { emitStep(loop, b.add(b.multiply(turn, blocks), blockNumber), arena); });
  }

  DeviceEmission &all;
  std::map<Operation *, Work> work;
  int64_t arenaEnd;
  LLVM::LLVMFuncOp function;
  Value blockNumber, thread, shared;
  int64_t blocks = 1, sharedBytes = 0;
};

class Entry : public EntrySequencer {
public:
  Entry(DeviceEmission &emission, int64_t arenaBytes)
      : EntrySequencer(emission), all(emission), arenaBytes(arenaBytes) {
    needArena(arenaBytes);
  }

private:
  void needArena(int64_t bytes) { all.device.host.arenaBytes = std::max(all.device.host.arenaBytes, bytes); }

  void emitOps(Ops ops) override {
    auto runnable = llvm::filter_to_vector(llvm::make_pointer_range(ops), llvm::IsaPred<KernelOp, LoopOp>);
    for (ArrayRef<Operation *> rest = runnable; !rest.empty();) {
      auto launch = attached<LaunchAttr>(rest.front());
      if (!launch) {
        emitLoop(cast<LoopOp>(rest.consume_front()));
        continue;
      }
      auto members = rest.take_while([&](Operation *op) { return attached<LaunchAttr>(op) == launch; });
      emitLaunch(launch.getKind(), members);
      rest = rest.drop_front(members.size());
    }
  }

  void emitLaunch(LaunchKind kind, ArrayRef<Operation *> ops) {
    KernelEmitter emitter(all, arenaBytes);
    Kernel kernel = emitter.run(kind, ops);
    for (Operation *op : ops)
      op->walk([&](Operation *each) {
        if (isa<KernelOp, LoopOp>(each))
          all.device.host.functions[each] = kernel.name;
      });
    needArena(arenaBytes + emitter.extraArenaBytes);
    std::vector<Kernel> &kernels = all.device.kernels;
    auto same = [&](const Kernel &k) {
      return k.name == kernel.name && k.blocks == kernel.blocks && k.sharedBytes == kernel.sharedBytes;
    };
    size_t number = llvm::find_if(kernels, same) - kernels.begin();
    if (number == kernels.size())
      kernels.push_back(kernel);
    Value buffers = list.fill(b, pointersTo(emitter.parameters));
    LLVM::CallOp::create(b, all.launch, ValueRange{frame, b.integer(number), buffers});
  }

  Value placeFailure() override { return scratch; }

  Value placeTable(DenseElementsAttr table) override {
    std::string &tables = all.device.tables;
    auto [offset, isNew] = all.tableOffsets.try_emplace(table, tables.size());
    if (isNew) {
      tables += Emission::bytesOf(table);
      tables.resize(llvm::alignTo(tables.size(), accessBytes));
    }
    return b.bytesAfter(scratch, tablesOffset + offset->second);
  }

  DeviceEmission &all;
  int64_t arenaBytes;
  PointerList list;
};

} // namespace

Device emitDevice(ModuleOp planned, const Gpu &gpu) {
  planned.getContext()->loadDialect<NVVM::NVVMDialect>();
  TargetModel target = TargetModel::forGpu(gpu);
  DeviceEmission emission(planned, target);
  for (auto entry : planned.getOps<EntryOp>()) {
    emission.guarded = guardedKernels(entry);
    Entry(emission, arenaBytesOf(entry)).emitEntry(entry);
  }
  emission.device.host.module = std::move(emission.host.module);
  emission.device.host.checks = std::move(emission.checks);
  emission.device.module = std::move(emission.kernels.module);
  return std::move(emission.device);
}

} // namespace gradc::cuda
