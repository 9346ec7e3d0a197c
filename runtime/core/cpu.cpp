// A model on the CPU. One region holds it, its state, the arena and the caller's scratch memory.
#include "runtime/core/model.h"
#include "runtime/core/pool.h"

using namespace gradc::abi;

// These are inlined when a model is compiled, so that it pays nothing for the division from model.cpp.
namespace gradc::core::device {
namespace {

int run(Model *model, decltype(Entry::run) function, void *const *tensors) {
  model->frame.failure = noFailure;
  function(&model->frame, tensors);
  return outcome(model, model->frame.failure);
}

} // namespace

[[gnu::always_inline]] int create(Model **result) {
  int64_t state = roundUp(sizeof(Model)), arena = state + roundUp(program.stateBytes),
          scratch = arena + roundUp(program.arenaBytes);
  Region region = Region::map(scratch + roundUp(program.scratchBytes));
  Model *model = *result = reinterpret_cast<Model *>(region.start);
  if (!model)
    return outOfMemory;
  model->frame = {region.start + state, region.start + arena, region.start + scratch, nullptr, noFailure};
  model->region = region;
  model->error = "";
  return ok;
}

[[gnu::always_inline]] void release(Model *model) {
  if (program.parallel && model->frame.pool)
    stopPool(model->frame.pool);
  model->frame.pool = nullptr;
}

[[gnu::always_inline]] int setThreads(Model *model, int threads) {
  if (!program.parallel)
    return ok;
  release(model);
  if (threads == 0)
    threads = usableProcessors();
  if (threads == 1)
    return ok;
  model->frame.pool = startPool(threads, program.scratchBytes);
  return model->frame.pool ? ok : fail(model, outOfMemory, "the system would not start %d threads", threads);
}

[[gnu::always_inline]] char *hostState(Model *model) { return model->frame.state; }
[[gnu::always_inline]] int fetch(Model *, const State &) { return ok; }
[[gnu::always_inline]] int store(Model *model, const State &) {
  *reinterpret_cast<int64_t *>(model->frame.state) = 0;
  return ok;
}
[[gnu::always_inline]] int checkOnHost(Model *, const State &, const void *) { return ok; }

[[gnu::always_inline]] int initialize(Model *model) {
  return program.initialize ? run(model, program.initialize, nullptr) : ok;
}

[[gnu::always_inline]] int call(Model *model, const Entry &entry, void *const *tensors) {
  Pool *pool = model->frame.pool;
  if (!program.parallel || !pool)
    return run(model, entry.run, tensors);
  int status = ok;
  paceOf(pool, &entry - program.entries.items).call([&](bool alone) {
    model->frame.pool = alone ? nullptr : pool;
    status = run(model, entry.run, tensors);
  });
  model->frame.pool = pool;
  return status;
}

} // namespace gradc::core::device
