// What the two cores share, and what each provides. A model is linked with either cpu.cpp or runtime/cuda.
#pragma once

#include "runtime/core/memory.h"
#include "runtime/core/message.h"
#include "runtime/core/state.h"

/// The compiler defines this. It is the program for the best processor.
extern "C" [[gnu::visibility("hidden")]] const gradc::abi::Program gradc_program;

/// It heads the model's host memory.
struct gradc::abi::Model {
  Frame frame;
  const Program *program;
  /// The model whose weights it reads, which may be itself.
  Model *owner;
  /// Atomic, and the owner's: the models that read its weights, and whether one is being added.
  int32_t readers, sharing;
  /// The status with which it could not be made. It then keeps that error, and refuses everything.
  int refusal;
  /// Empty if the memory is the caller's.
  core::Region region;
  const char *error;
  char message[512];
};

namespace gradc::core {

/// For what all processors' programs have in common. It is a constant, so code that a model has no use for folds away.
inline constexpr const abi::Program &program = gradc_program;

/// For code, layouts and sizes.
inline const abi::Program &programOf(const abi::Model *model) { return program.fallback ? *model->program : program; }

inline int refusalOf(const abi::Model *model) { return model ? model->refusal : abi::badArgument; }

inline bool isShared(const abi::Model *model) {
  return model->owner != model || __atomic_load_n(&model->readers, __ATOMIC_ACQUIRE) > 1;
}
/// `subject` is what would change the weights.
int refuseShared(abi::Model *model, const char *subject);

inline bool isOwn(const abi::Model *model, const abi::State &state) { return state.offset < programOf(model).ownBytes; }

/// As `gradc_tensor_type` gives it.
void writeType(const abi::Tensor &tensor, int64_t *type);

const abi::State *findState(const abi::Model *model, const char *name);

/// Makes a model of `chosen` in memory whose head and state are zeros. With a `source`, it shares that one's weights.
int start(abi::Model *model, const abi::Program &chosen, abi::Model *source);
/// Gives the state its first value, but for what is in `Program::weightsFile`.
int restart(abi::Model *model, uint64_t seed);

/// The status of an entry point that left `failure` as `Frame::failure`.
inline int outcome(abi::Model *model, int64_t failure) {
  if (failure == abi::noFailure)
    return abi::ok;
  model->error = programOf(model).checks[failure];
  return abi::checkFailed;
}

/// Functions that return an int return a Status. Their arguments have been checked.
namespace device {

/// The host memory for a model that has all of the state, or only its own part.
int64_t hostBytes(const abi::Program &chosen, bool shares);
/// Lays out the memory that `model` heads. With a `source`, it takes that one's weights and a copy of its other state.
int create(abi::Model *model, abi::Model *source);
/// Gives back all but the model's region.
void release(abi::Model *model);
int setThreads(abi::Model *model, int threads);

/// Where the host reads and writes the model's own state, or the rest. A GPU's copy is brought there by `fetch`, and
/// replaced by `store`.
char *hostState(abi::Model *model, bool own);
int fetch(abi::Model *model, const abi::State &state);
int store(abi::Model *model, const abi::State &state);
/// Refuses `data`, the caller's copy of `state`, if the host cannot reach it.
int checkOnHost(abi::Model *model, const abi::State &state, const void *data);

/// Stores all the state, and runs `Program::initialize`.
int initialize(abi::Model *model);
int call(abi::Model *model, const abi::Entry &entry, void *const *tensors);
/// Copies within the arena, or between it and a caller's tensor.
int copy(abi::Model *model, char *to, const char *from, int64_t bytes);

} // namespace device

/// Copy a state tensor out of the model or into it, in PyTorch's layout.
int getState(abi::Model *model, const abi::State &state, void *data);
int setState(abi::Model *model, const abi::State &state, const void *data, Release release = nullptr);

} // namespace gradc::core
