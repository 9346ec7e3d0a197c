// What the two cores share, and what each provides. A model is linked with either cpu.cpp or runtime/cuda.
#pragma once

#include "runtime/core/memory.h"

/// The compiler defines this.
extern "C" [[gnu::visibility("hidden")]] const gradc::abi::Program gradc_program;

/// It heads a region of host memory.
struct gradc::abi::Model {
  Frame frame;
  core::Region region;
  const char *error;
  char message[512];
};

namespace gradc::core {

inline constexpr const abi::Program &program = gradc_program;

// NOLINTNEXTLINE(modernize-avoid-variadic-functions): one copy serves every message
[[gnu::format(printf, 3, 4)]] int fail(abi::Model *model, abi::Status status, const char *format, ...);

/// The status of an entry point that left `failure` as `Frame::failure`.
inline int outcome(abi::Model *model, int64_t failure) {
  if (failure == abi::noFailure)
    return abi::ok;
  model->error = program.checks[failure];
  return abi::checkFailed;
}

/// Counts through the inputs, then the outputs.
inline const abi::Tensor &tensorOf(const abi::Entry &entry, int64_t i) {
  return i < entry.inputs.size ? entry.inputs[i] : entry.outputs[i - entry.inputs.size];
}
inline int64_t tensorCount(const abi::Entry &entry) { return entry.inputs.size + entry.outputs.size; }

/// Functions that return an int return a Status. Their arguments have been checked.
namespace device {

/// The state starts as zeros. `*model` is left null only if the host has no memory for it.
int create(abi::Model **model);
/// Gives back all but the model's region.
void release(abi::Model *model);
int setThreads(abi::Model *model, int threads);

/// Where the host reads and writes the state. A GPU's own copy is brought there by `fetch`, and replaced by `store`.
char *hostState(abi::Model *model);
int fetch(abi::Model *model, const abi::State &state);
int store(abi::Model *model, const abi::State &state);
/// Refuses `data`, the caller's copy of `state`, if the host cannot reach it.
int checkOnHost(abi::Model *model, const abi::State &state, const void *data);

/// Stores all the state, and runs `Program::initialize`.
int initialize(abi::Model *model);
int call(abi::Model *model, const abi::Entry &entry, void *const *tensors);

} // namespace device
} // namespace gradc::core
