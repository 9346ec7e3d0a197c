// The functions of runtime/abi.h.
#include "runtime/core/memory.h"
#include "runtime/core/pool.h"
#include "runtime/core/state.h"
#include "runtime/core/system.h"

using namespace gradc::abi;
using namespace gradc::core;

/// The compiler defines this.
extern "C" [[gnu::visibility("hidden")]] const Program gradc_program;

/// It heads one region, which also holds the state, the arena and the caller's scratch memory.
struct gradc::abi::Model {
  Frame frame;
  Region region;
  const char *error;
  char message[512];
};

namespace {

constexpr const Program &program = gradc_program;
constexpr int maxThreads = 1024;

// NOLINTNEXTLINE(modernize-avoid-variadic-functions): one copy serves every message
[[gnu::format(printf, 3, 4)]] int fail(Model *model, Status status, const char *format, ...) {
  __builtin_va_list arguments;
  __builtin_va_start(arguments, format);
  system::print(model->message, sizeof model->message, format, arguments);
  __builtin_va_end(arguments);
  model->error = model->message;
  return status;
}

[[gnu::noinline]] const State *findState(const char *name) {
  for (const State &state : program.states)
    if (system::compare(state.tensor.name, name) == 0)
      return &state;
  return nullptr;
}

[[gnu::noinline]] const State *stateToCopy(Model *model, const char *name, const void *data, int64_t bytes) {
  const State *state = name ? findState(name) : nullptr;
  if (!state)
    fail(model, badArgument, "the model has no state called '%s'", name ? name : "");
  else if (bytes != state->tensor.bytes())
    fail(model, badArgument, "state '%s' takes %ld bytes, not %ld", name, state->tensor.bytes(), bytes);
  else if (!data && bytes > 0)
    fail(model, badArgument, "the data for state '%s' is a null pointer", name);
  else
    return state;
  return nullptr;
}

int run(Model *model, decltype(Entry::run) function, void *const *tensors) {
  model->frame.failure = noFailure;
  function(&model->frame, tensors);
  if (model->frame.failure == noFailure)
    return ok;
  model->error = program.checks[model->frame.failure];
  return checkFailed;
}

/// The state is all zeros at this point.
[[gnu::noinline]] int initialize(Model *model, uint64_t seed) {
  for (const State &state : program.states)
    if (state.initial.size > 0)
      (state.initial.size == state.tensor.bytes() ? writeState : fillState)(state, model->frame.state,
                                                                            state.initial.items);
  if (const State *state = findState(seedState))
    fillState(*state, model->frame.state, &seed);
  return program.initialize ? run(model, program.initialize, nullptr) : ok;
}

void stopThreads(Model *model) {
  if (program.parallel && model->frame.pool)
    stopPool(model->frame.pool);
  model->frame.pool = nullptr;
}

} // namespace

const Program *gradc_describe() { return &program; }

int gradc_create(Model **result) {
  int64_t state = roundUp(sizeof(Model)), arena = state + roundUp(program.stateBytes),
          scratch = arena + roundUp(program.arenaBytes);
  Region region = Region::map(scratch + roundUp(program.scratchBytes));
  Model *model = *result = reinterpret_cast<Model *>(region.start);
  if (!model)
    return outOfMemory;
  model->frame = {region.start + state, region.start + arena, region.start + scratch, nullptr, noFailure};
  model->region = region;
  model->error = "";
  return initialize(model, 0);
}

void gradc_destroy(Model *model) {
  if (!model)
    return;
  stopThreads(model);
  Region(model->region).unmap();
}

const char *gradc_error(const Model *model) { return model ? model->error : "out of memory"; }

int gradc_reset(Model *model, uint64_t seed) {
  __builtin_memset(model->frame.state, 0, program.stateBytes);
  return initialize(model, seed);
}

int gradc_set_threads(Model *model, int threads) {
  if (threads < 0 || threads > maxThreads)
    return fail(model, badArgument, "the number of threads must be from 0 to %d, not %d", maxThreads, threads);
  if (!program.parallel)
    return ok;
  stopThreads(model);
  if (threads == 0)
    threads = usableProcessors();
  if (threads == 1)
    return ok;
  model->frame.pool = startPool(threads, program.scratchBytes);
  return model->frame.pool ? ok : fail(model, outOfMemory, "the system would not start %d threads", threads);
}

int gradc_set_learning_rate(Model *model, double rate) {
  const State *state = findState(learningRateState);
  if (!state)
    return fail(model, badArgument, "the model has no optimizer, and so no learning rate");
  if (rate < 0 || !__builtin_isfinite(rate))
    return fail(model, badArgument, "the learning rate must be finite and not negative, but is %g", rate);
  fillState(*state, model->frame.state, &rate);
  return ok;
}

int gradc_get_state(Model *model, const char *name, void *data, int64_t bytes) {
  const State *state = stateToCopy(model, name, data, bytes);
  if (state)
    readState(*state, model->frame.state, data);
  return state ? ok : badArgument;
}

int gradc_set_state(Model *model, const char *name, const void *data, int64_t bytes) {
  const State *state = stateToCopy(model, name, data, bytes);
  if (state)
    writeState(*state, model->frame.state, data);
  return state ? ok : badArgument;
}

[[gnu::noinline]] int gradc_call(Model *model, int64_t index, const int64_t *dims, void *const *tensors) {
  if (index < 0 || index >= program.entries.size)
    return fail(model, badArgument, "there is no entry point %ld", index);
  for (int64_t i = 0; dims && i < program.dims.size; ++i)
    if (dims[i] != program.dims[i].size)
      return fail(model, badArgument, "dim '%s' is %ld, but the model was compiled for %ld", program.dims[i].name,
                  dims[i], program.dims[i].size);
  const Entry &entry = program.entries[index];
  for (int64_t i = 0, inputs = entry.inputs.size; i < inputs + entry.outputs.size; ++i) {
    const Tensor &tensor = i < inputs ? entry.inputs[i] : entry.outputs[i - inputs];
    if (!tensors[i] && tensor.elements() > 0)
      return fail(model, badArgument, "tensor '%s' is a null pointer", tensor.name);
  }
  return run(model, entry.run, tensors);
}
