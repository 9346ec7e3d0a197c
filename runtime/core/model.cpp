// A model's life and its state, on any device.
#include "runtime/core/model.h"

#include "runtime/core/files.h"
#include "runtime/core/processor.h"
#include "runtime/core/state.h"
#include "runtime/core/system.h"

using namespace gradc::abi;

namespace gradc::core {
namespace {

constexpr int maxThreads = 1024;

[[gnu::noinline]] int stateCalled(Model *model, const char *name, const State *&state) {
  if (int status = refusalOf(model))
    return status;
  state = name ? findState(model, name) : nullptr;
  return state ? ok : fail(model, badArgument, "the model has no state called '%'", name ? name : "");
}

[[gnu::noinline]] int stateToCopy(Model *model, const char *name, const void *data, int64_t bytes,
                                  const State *&state) {
  if (int status = stateCalled(model, name, state))
    return status;
  if (bytes != state->tensor.bytes())
    return fail(model, badArgument, "state '%' takes % bytes, not %", name, state->tensor.bytes(), bytes);
  if (!data && bytes > 0)
    return fail(model, badArgument, "the data for state '%' is a null pointer", name);
  return device::checkOnHost(model, *state, data);
}

[[gnu::noinline]] int fill(Model *model, const State &state, const void *element) {
  fillState(state, device::hostState(model, isOwn(model, state)), element);
  return device::store(model, state);
}

/// The state is all zeros at this point.
[[gnu::noinline]] int initialize(Model *model, uint64_t seed) {
  char *memory = device::hostState(model, /*own=*/true);
  constexpr int64_t largeState = 16 << 20;
  Release release = nullptr;
  if constexpr (system::hosted)
    release = program.stateBytes >= largeState && areMappedFromFile(programOf(model).states) ? releasePages : nullptr;
  for (const State &state : programOf(model).states) {
    if (state.initial.items && state.initial.size == state.tensor.bytes())
      writeState(state, memory, state.initial.items, release);
    else if (state.initial.items)
      fillState(state, memory, state.initial.items);
  }
  if (const State *state = findState(model, seedState))
    fillState(*state, memory, &seed);
  return device::initialize(model);
}

int share(Model *model, Model *source) {
  Model *owner = model->owner = source->owner;
  __atomic_add_fetch(&owner->readers, 1, __ATOMIC_ACQ_REL);
  // Threads may share one source at the same time, and the first has to derive state from its weights.
  while (__atomic_exchange_n(&owner->sharing, 1, __ATOMIC_ACQUIRE)) {
    if constexpr (system::hosted)
      system::sched_yield();
  }
  int status = device::create(model, source);
  __atomic_store_n(&owner->sharing, 0, __ATOMIC_RELEASE);
  return status;
}

[[gnu::noinline]] void dispose(Model *model) {
  device::release(model);
  if constexpr (system::hosted)
    if (model->region.start)
      Region(model->region).unmap();
}

} // namespace

[[gnu::noinline]] void writeType(const Tensor &tensor, int64_t *type) {
  type[0] = static_cast<int64_t>(tensor.dtype);
  type[1] = tensor.shape.size;
  if (tensor.shape.size > 0)
    __builtin_memcpy(type + 2, tensor.shape.items, tensor.shape.size * sizeof *type);
}

[[gnu::noinline]] const State *findState(const Model *model, const char *name) {
  for (const State &state : programOf(model).states)
    if (isSameText(state.tensor.name, name))
      return &state;
  return nullptr;
}

[[gnu::noinline]] int refuseShared(Model *model, const char *subject) {
  return fail(model, badArgument, "% cannot be used while models share their weights", subject);
}

[[gnu::noinline]] int getState(Model *model, const State &state, void *data) {
  int status = device::fetch(model, state);
  if (status == ok)
    readState(state, device::hostState(model, isOwn(model, state)), data);
  return status;
}

[[gnu::noinline]] int setState(Model *model, const State &state, const void *data, Release release) {
  writeState(state, device::hostState(model, isOwn(model, state)), data, release);
  return device::store(model, state);
}

int restart(Model *model, uint64_t seed) {
  __builtin_memset(device::hostState(model, /*own=*/true), 0, programOf(model).stateBytes);
  return initialize(model, seed);
}

int start(Model *model, const Program &chosen, Model *source) {
  model->program = &chosen;
  model->owner = model;
  model->readers = 1;
  if (model->refusal)
    return model->refusal;
  model->error = "";
  if (source && source->refusal)
    return model->refusal = fail(model, badArgument, "the source could not be made: %", source->error);
  if (source)
    return model->refusal = share(model, source);
  int status = checkProcessor(model);
  if (status == ok)
    status = device::create(model, nullptr);
  if (status == ok)
    status = initialize(model, 0);
  if constexpr (system::hosted)
    if (status == ok && program.weightsFile)
      status = loadBesideProgram(model, nullptr);
  return model->refusal = status;
}

} // namespace gradc::core

using namespace gradc::core;

void gradc_destroy(Model *model) {
  if (!model)
    return;
  // The owner's memory lasts as long as any model reads it, but its threads need not.
  Model *owner = model->owner;
  if (owner != model)
    dispose(model);
  else
    device::setThreads(model, 1);
  if (__atomic_sub_fetch(&owner->readers, 1, __ATOMIC_ACQ_REL) == 0)
    dispose(owner);
}

const char *gradc_processor(const Model *model) { return model ? programOf(model).target : ""; }

int gradc_reset(Model *model, uint64_t seed) {
  if (int status = refusalOf(model))
    return status;
  if (isShared(model))
    return refuseShared(model, "reset");
  if constexpr (system::hosted)
    if (program.weightsFile)
      return loadBesideProgram(model, &seed);
  return restart(model, seed);
}

int gradc_set_seed(Model *model, uint64_t seed) {
  constexpr int64_t noCalls = 0;
  if (int status = refusalOf(model))
    return status;
  int status = ok;
  for (const State &state : programOf(model).states)
    if (state.role == Role::random && status == ok)
      status = fill(model, state, &state == findState(model, seedState) ? static_cast<const void *>(&seed) : &noCalls);
  return status;
}

int gradc_set_threads(Model *model, int threads) {
  if (int status = refusalOf(model))
    return status;
  if (threads < 0 || threads > maxThreads)
    return fail(model, badArgument, "the number of threads must be from 0 to %, not %", maxThreads, threads);
  return device::setThreads(model, threads);
}

int gradc_set_learning_rate(Model *model, double rate) {
  if (int status = refusalOf(model))
    return status;
  const State *state = findState(model, learningRateState);
  if (!state)
    return fail(model, badArgument, "the model has no optimizer, and so no learning rate");
  if (rate < 0 || !__builtin_isfinite(rate))
    return fail(model, badArgument, "the learning rate must be finite and not negative");
  return isShared(model) ? refuseShared(model, "set_learning_rate") : fill(model, *state, &rate);
}

int gradc_state_type(Model *model, const char *name, int64_t *type) {
  const State *state = nullptr;
  int status = stateCalled(model, name, state);
  if (status == ok)
    writeType(state->tensor, type);
  return status;
}

int gradc_get_state(Model *model, const char *name, void *data, int64_t bytes) {
  const State *state = nullptr;
  int status = stateToCopy(model, name, data, bytes, state);
  return status == ok ? getState(model, *state, data) : status;
}

int gradc_set_state(Model *model, const char *name, const void *data, int64_t bytes) {
  const State *state = nullptr;
  if (int status = stateToCopy(model, name, data, bytes, state))
    return status;
  if (isShared(model) && !isOwn(model, *state))
    return fail(model, badArgument, "state '%' cannot be set while models share their weights", name);
  return setState(model, *state, data);
}
