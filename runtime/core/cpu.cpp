// A model on the CPU. One piece of memory holds it, its state, the arena and the caller's scratch memory.
#include "runtime/core/model.h"
#include "runtime/core/pool.h"
#include "runtime/core/usable_processors.h"

using namespace gradc::abi;

static_assert(sizeof(Model) <= headBytes && headBytes % lineBytes == 0);

// These are inlined when a model is compiled, so that it pays nothing for the division from model.cpp.
namespace gradc::core::device {
namespace {

int run(Model *model, decltype(Entry::run) function, void *const *tensors) {
  model->frame.failure = noFailure;
  function(&model->frame, tensors);
  return outcome(model, model->frame.failure);
}

int64_t stateBytes(const Program &chosen, bool shares) { return shares ? chosen.ownBytes : chosen.stateBytes; }
int64_t &isPrepared(Model *model) { return *reinterpret_cast<int64_t *>(model->frame.state); }

[[gnu::noinline]] int startIn(Model **result, void *memory, int64_t bytes, const Program &chosen, Model *source) {
  *result = nullptr;
  if (!memory || bytes < modelBytes(0, 0, 0))
    return outOfMemory;
  char *head = static_cast<char *>(memory) + -reinterpret_cast<uintptr_t>(memory) % lineBytes;
  int64_t needed = hostBytes(chosen, source);
  __builtin_memset(head, 0, headBytes + (bytes < needed ? 0 : stateBytes(chosen, source)));
  Model *model = *result = reinterpret_cast<Model *>(head);
  if (bytes < needed)
    model->refusal = fail(model, outOfMemory, "the model needs % bytes of memory, and was given %", needed, bytes);
  return start(model, chosen, source);
}

} // namespace

[[gnu::always_inline]] int64_t hostBytes(const Program &chosen, bool shares) {
  return modelBytes(stateBytes(chosen, shares), chosen.arenaBytes, chosen.scratchBytes);
}

[[gnu::always_inline]] int create(Model *model, Model *source) {
  const Program &chosen = programOf(model);
  Frame &frame = model->frame;
  frame.state = reinterpret_cast<char *>(model) + headBytes;
  frame.weights = source ? source->frame.weights : frame.state;
  frame.arena = frame.state + roundUp(stateBytes(chosen, source));
  frame.scratch = frame.arena + roundUp(chosen.arenaBytes);
  if (!source)
    return ok;
  // Shared weights never change, so what is derived from them is written now or not at all.
  int status = chosen.prepare && !isPrepared(source) ? run(source, chosen.prepare, nullptr) : ok;
  __builtin_memcpy(frame.state, source->frame.state, chosen.ownBytes);
  return status;
}

[[gnu::always_inline]] void release(Model *model) {
  if constexpr (system::hosted)
    if (program.parallel && model->frame.pool)
      stopPool(model->frame.pool);
  model->frame.pool = nullptr;
}

[[gnu::always_inline]] int setThreads(Model *model, int threads) {
  if (!system::hosted || !program.parallel)
    return ok;
  release(model);
  // Threads without a processor would only spin in the way of the others, so those take their shares.
  int usable = threads == 1 ? 1 : usableProcessors(), shares = threads == 0 ? usable : threads;
  threads = shares < usable ? shares : usable;
  if (threads == 1)
    return ok;
  model->frame.pool = startPool(shares, threads, programOf(model).scratchBytes);
  return model->frame.pool ? ok : fail(model, outOfMemory, "the system would not start % threads", threads);
}

[[gnu::always_inline]] char *hostState(Model *model, bool own) {
  return own ? model->frame.state : model->frame.weights;
}
[[gnu::always_inline]] int fetch(Model *, const State &) { return ok; }
[[gnu::always_inline]] int store(Model *model, const State &state) {
  if (!isOwn(model, state))
    isPrepared(model) = false;
  return ok;
}
[[gnu::always_inline]] int checkOnHost(Model *, const State &, const void *) { return ok; }

[[gnu::always_inline]] int initialize(Model *model) {
  return program.initialize ? run(model, programOf(model).initialize, nullptr) : ok;
}

[[gnu::always_inline]] int call(Model *model, const Entry &entry, void *const *tensors) {
  Pool *pool = model->frame.pool;
  if (!system::hosted || !program.parallel || !pool)
    return run(model, entry.run, tensors);
  int status = ok;
  threadingOf(pool, &entry - programOf(model).entries.items).call([&](bool alone) {
    model->frame.pool = alone ? nullptr : pool;
    status = run(model, entry.run, tensors);
  });
  model->frame.pool = pool;
  return status;
}

[[gnu::always_inline]] int copy(Model *, char *to, const char *from, int64_t bytes) {
  __builtin_memcpy(to, from, bytes);
  return ok;
}

} // namespace gradc::core::device

using namespace gradc::core;

int gradc_init(Model **model, void *memory, int64_t bytes) {
  return model ? device::startIn(model, memory, bytes, *gradc_describe(), nullptr) : badArgument;
}

int gradc_init_shared(Model **model, void *memory, int64_t bytes, Model *source) {
  if (model)
    *model = nullptr;
  return model && source ? device::startIn(model, memory, bytes, programOf(source), source) : badArgument;
}
