// The functions of runtime/abi.h, on any device.
#include "runtime/core/model.h"

#include "runtime/core/state.h"
#include "runtime/core/system.h"

using namespace gradc::abi;
using namespace gradc::core;

// NOLINTNEXTLINE(modernize-avoid-variadic-functions)
int gradc::core::fail(Model *model, Status status, const char *format, ...) {
  __builtin_va_list arguments;
  __builtin_va_start(arguments, format);
  system::print(model->message, sizeof model->message, format, arguments);
  __builtin_va_end(arguments);
  model->error = model->message;
  return status;
}

namespace {

constexpr int maxThreads = 1024;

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

/// The state is all zeros at this point.
[[gnu::noinline]] int initialize(Model *model, uint64_t seed) {
  char *memory = device::hostState(model);
  for (const State &state : program.states)
    if (state.initial.size > 0)
      (state.initial.size == state.tensor.bytes() ? writeState : fillState)(state, memory, state.initial.items);
  if (const State *state = findState(seedState))
    fillState(*state, memory, &seed);
  return device::initialize(model);
}

} // namespace

const Program *gradc_describe() { return &program; }

int gradc_create(Model **model) {
  int status = device::create(model);
  return status == ok ? initialize(*model, 0) : status;
}

void gradc_destroy(Model *model) {
  if (!model)
    return;
  device::release(model);
  Region(model->region).unmap();
}

const char *gradc_error(const Model *model) { return model ? model->error : "out of memory"; }

int gradc_reset(Model *model, uint64_t seed) {
  __builtin_memset(device::hostState(model), 0, program.stateBytes);
  return initialize(model, seed);
}

int gradc_set_threads(Model *model, int threads) {
  if (threads < 0 || threads > maxThreads)
    return fail(model, badArgument, "the number of threads must be from 0 to %d, not %d", maxThreads, threads);
  return device::setThreads(model, threads);
}

int gradc_set_learning_rate(Model *model, double rate) {
  const State *state = findState(learningRateState);
  if (!state)
    return fail(model, badArgument, "the model has no optimizer, and so no learning rate");
  if (rate < 0 || !__builtin_isfinite(rate))
    return fail(model, badArgument, "the learning rate must be finite and not negative, but is %g", rate);
  fillState(*state, device::hostState(model), &rate);
  return device::store(model, *state);
}

int gradc_get_state(Model *model, const char *name, void *data, int64_t bytes) {
  const State *state = stateToCopy(model, name, data, bytes);
  int status = state ? device::checkOnHost(model, *state, data) : badArgument;
  if (status == ok)
    status = device::fetch(model, *state);
  if (status == ok)
    readState(*state, device::hostState(model), data);
  return status;
}

int gradc_set_state(Model *model, const char *name, const void *data, int64_t bytes) {
  const State *state = stateToCopy(model, name, data, bytes);
  if (int status = state ? device::checkOnHost(model, *state, data) : badArgument; status != ok)
    return status;
  writeState(*state, device::hostState(model), data);
  return device::store(model, *state);
}

[[gnu::noinline]] int gradc_call(Model *model, int64_t index, const int64_t *dims, void *const *tensors) {
  if (index < 0 || index >= program.entries.size)
    return fail(model, badArgument, "there is no entry point %ld", index);
  for (int64_t i = 0; dims && i < program.dims.size; ++i)
    if (dims[i] != program.dims[i].size)
      return fail(model, badArgument, "dim '%s' is %ld, but the model was compiled for %ld", program.dims[i].name,
                  dims[i], program.dims[i].size);
  const Entry &entry = program.entries[index];
  for (int64_t i = 0; i < tensorCount(entry); ++i)
    if (!tensors[i] && tensorOf(entry, i).elements() > 0)
      return fail(model, badArgument, "tensor '%s' is a null pointer", tensorOf(entry, i).name);
  return device::call(model, entry, tensors);
}
