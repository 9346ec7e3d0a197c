#include "codegen/cpu/callees.h"

#include "codegen/common/loops.h"
#include "codegen/cpu/kernel.h"
#include "ir/kernel/storage.h"

using namespace mlir;

namespace gradc::cpu {
namespace {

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

/// A kernel whose tasks are the steps of a parallel loop. Each step's arena is in its thread's scratch memory.
class Steps : public Sequencer {
public:
  explicit Steps(Callees &callees) : Sequencer(callees.emission), callees(callees) {}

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
        Callee inner = callees.of(kernel);
        callee.scratchBytes = std::max(callee.scratchBytes, inner.scratchBytes);
        Value buffers = list.fill(b, pointersTo(inner.buffers));
        if (pool && inner.tasks > 1)
          LLVM::CallOp::create(
              b, TypeRange(), parallelOnFunction,
              ValueRange{pool, LLVM::AddressOfOp::create(b, inner.function), buffers, scratch, b.integer(inner.tasks)});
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

  Callees &callees;
  Callee callee{};
  Value ownBuffers, scratch, pool;
  PointerList list;
};

} // namespace

Callee Callees::of(KernelOp kernel) {
  LoopBuilder &b = emission.b;
  Nest nest = emission.nestOf(kernel);
  Attribute schedule = kernel.getScheduleAttr();
  Callee &callee = known[{nest.fingerprint(), schedule.getAsOpaquePointer()}];
  callee.buffers = nest.buffers;
  if (callee.function)
    return callee;
  callee.tasks = tasksOf(kernel);
  callee.function = define(emission, kernel, [&](Value list, KernelArguments arguments) {
    for (int64_t number : llvm::seq(nest.buffers.size()))
      arguments.buffers.push_back(b.load(b.item(list, number), b.pointerType()));
    callee.scratchBytes = nest.contraction >= 0
                              ? emitGemm(b, nest, cast<GemmScheduleAttr>(schedule), arguments)
                              : emitLoopNest(b, std::move(nest), cast<LoopScheduleAttr>(schedule), arguments);
  });
  return callee;
}

Callee Callees::of(LoopOp parallel) { return Steps(*this).run(parallel); }

void callAlone(LoopBuilder &b, const Callee &callee, Value list, Value scratch) {
  LLVM::CallOp::create(b, callee.function, ValueRange{list, scratch, b.integer(0), b.integer(callee.tasks)});
}

} // namespace gradc::cpu
