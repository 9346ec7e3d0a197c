// A function for each entry point, which calls its kernels in order.
#include "codegen/cpu/emit.h"

#include "codegen/cpu/callees.h"
#include "codegen/cpu/probes.h"
#include "ir/graph/entries.h"
#include "ir/kernel/storage.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace gradc::cpu {
namespace {

class Entry : public EntrySequencer {
public:
  Entry(Callees &callees, Loops &loops, DenseMap<Attribute, LLVM::GlobalOp> &tables, std::optional<Probes> &probes)
      : EntrySequencer(callees.emission), callees(callees), loops(loops), tables(tables), probes(probes) {}

private:
  /// The flag at the start of the state says whether `prepare` has run since anything else did.
  void keepDerivedState(EntryOp entry) {
    EntryOp prepare = presets::prepare.firstIn(entry->getParentOfType<ModuleOp>());
    if (!prepare)
      return;
    if (!isInference(entry))
      return b.store(b.integer(entry == prepare), state);
    b.when(b.equals(b.load(state, b.getI64Type()), 0), [&] {
      LLVM::CallOp::create(b, TypeRange(), entryFunction(uniqueName(prepare)), ValueRange{frame, null()});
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
    constexpr size_t longestPart = 64, shortestTable = 256;
    auto all = llvm::filter_to_vector(llvm::make_pointer_range(ops), llvm::IsaPred<KernelOp, LoopOp>);
    if (all.size() <= longestPart)
      return emitOps(ops);
    for (ArrayRef<Operation *> rest = all; !rest.empty();) {
      ArrayRef<Operation *> kernels = rest.take_while(llvm::IsaPred<KernelOp>);
      bool asTable = kernels.size() >= shortestTable && b.target.cores > 1;
      ArrayRef<Operation *> part = asTable ? kernels : rest.take_front(longestPart);
      llvm::SaveAndRestore ownList(list, PointerList());
      emitApart(
          [&] { asTable ? emitTable(part) : emitOps({part.front()->getIterator(), ++part.back()->getIterator()}); });
      rest = rest.drop_front(part.size());
    }
  }

  void emitOps(Ops ops) override {
    for (Operation &op : ops) {
      if (auto kernel = dyn_cast<KernelOp>(op))
        call(op, callees.of(kernel));
      else if (auto loop = dyn_cast<LoopOp>(op); loop && loop.getParallel())
        call(op, callees.of(loop));
      else if (loop)
        emitLoop(loop);
    }
  }

  /// Notes what the call needs, and returns its facts if there are probes.
  std::string account(Operation &kernel, Callee callee) {
    loops.functions[&kernel] = callee.function.getSymName();
    loops.scratchBytes = std::max(loops.scratchBytes, callee.scratchBytes);
    loops.parallel |= isShared(callee);
    return probes ? Probes::factsOf(&kernel, callee.function.getSymName(), callee.nests) : "";
  }

  bool isShared(const Callee &callee) const { return callee.nests || (callee.tasks > 1 && b.target.cores > 1); }

  void call(Operation &kernel, const Callee &callee) {
    if (std::string facts = account(kernel, callee); probes)
      probes->announce(facts);
    Values pointers = pointersTo(callee.buffers);
    if (callee.nests)
      pointers.insert(pointers.begin(), null());
    Value buffers = list.fill(b, pointers);
    if (!isShared(callee))
      return callAlone(b, callee, buffers, scratch);
    Value function = LLVM::AddressOfOp::create(b, callee.function);
    LLVM::CallOp::create(b, TypeRange(), callee.nests ? parallelStepsFunction : parallelFunction,
                         ValueRange{frame, function, buffers, b.integer(callee.tasks)});
  }

  /// See abi::TableCall.
  void emitTable(ArrayRef<Operation *> kernels) {
    Values pointers;
    DenseMap<const void *, int64_t> places;
    auto placeOf = [&](auto key, function_ref<Value()> pointer) {
      auto [place, isNew] = places.try_emplace(key.getAsOpaquePointer(), pointers.size());
      if (isNew)
        pointers.push_back(pointer());
      return place->second;
    };
    std::vector<abi::TableCall> calls;
    std::vector<abi::TableBuffer> buffers;
    std::string facts;
    size_t mostBuffers = 0;
    for (Operation *kernel : kernels) {
      Callee callee = callees.of(cast<KernelOp>(kernel));
      int64_t function = placeOf(callee.function, [&] { return LLVM::AddressOfOp::create(b, callee.function); });
      calls.push_back({function, callee.tasks, std::ssize(callee.buffers), std::ssize(facts)});
      facts += account(*kernel, callee);
      mostBuffers = std::max(mostBuffers, callee.buffers.size());
      for (const Buffer &buffer : callee.buffers) {
        auto [tensor, table, base, offset] = locate(buffer);
        int64_t place = tensor  ? ~*tensor
                        : table ? placeOf(table, [&] { return placeTable(table); })
                                : placeOf(base, [&] { return base ? base : placeFailure(); });
        buffers.push_back({place, offset});
      }
    }
    auto addressOf = [&](const char *prefix, StringRef bytes) -> Value {
      return LLVM::AddressOfOp::create(b, emission.host.addBytes(b.getLoc(), prefix, bytes, alignof(int64_t)));
    };
    auto bytesOf = [](const auto &items) {
      return std::string(reinterpret_cast<const char *>(items.data()), items.size() * sizeof items[0]);
    };
    Value all = list.fill(b, pointers, mostBuffers);
    LLVM::CallOp::create(b, TypeRange(), parallelTableFunction,
                         ValueRange{frame, tensors, all, b.item(all, pointers.size()),
                                    addressOf("calls", bytesOf(calls) + bytesOf(buffers)), b.integer(calls.size()),
                                    probes ? LLVM::AddressOfOp::create(b, probes->maybeProbe) : null(),
                                    probes ? addressOf("facts", facts) : null()});
  }

  Value null() { return LLVM::ZeroOp::create(b, b.pointerType()); }

  Value placeFailure() override { return field(offsetof(abi::Frame, failure)); }

  Value placeTable(DenseElementsAttr table) override {
    LLVM::GlobalOp &global = tables[table];
    if (!global)
      global = emission.host.addBytes(b.getLoc(), "table", Emission::bytesOf(table), placeAlignment);
    return LLVM::AddressOfOp::create(b, global);
  }

  Callees &callees;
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
  emission.host.add(planned.getLoc(), parallelTableFunction,
                    {pointer, pointer, pointer, pointer, pointer, count, pointer, pointer});
  DenseMap<Attribute, LLVM::GlobalOp> tables;
  std::optional<Probes> probes;
  if (probed)
    probes.emplace(emission);
  Callees callees(emission);
  Loops loops;
  for (auto entry : planned.getOps<EntryOp>()) {
    Entry(callees, loops, tables, probes).emitEntry(entry);
    loops.arenaBytes = std::max(loops.arenaBytes, arenaBytesOf(entry));
  }
  loops.module = std::move(emission.host.module);
  loops.checks = std::move(emission.checks);
  return loops;
}

} // namespace gradc::cpu
