// What the compiler's output, the runtime core and their clients agree on.
//
// Every field is eight bytes wide, so the compiler lays these structs out without knowing C's padding rules.
// In a library, the `gradc` prefix of each function becomes the model's name.
#pragma once

#include "runtime/types.h"

namespace gradc::abi {

enum Status : int { ok, checkFailed, badArgument, outOfMemory, deviceFailed };

template <typename T>
struct List {
  const T *items;
  int64_t size;

  const T *begin() const { return items; }
  const T *end() const { return items + size; }
  const T &operator[](int64_t i) const { return items[i]; }
};

struct Tensor {
  const char *name;
  DType dtype;
  List<int64_t> shape;

  int64_t elements() const {
    int64_t count = 1;
    for (int64_t size : shape)
      count *= size;
    return count;
  }
  int64_t bytes() const { return elements() * sizeOf(dtype); }
};

struct State {
  Tensor tensor;
  Role role;
  /// Bytes from the start of the model's state.
  int64_t offset;
  /// The compiler's layout: counting through `extents` in row-major order visits the elements in PyTorch's order, and
  /// `strides`, in elements, says where each is kept.
  List<int64_t> extents;
  const int64_t *strides;
  /// The first value, in PyTorch's layout: every element, one element that fills it, or nothing for zeros.
  List<char> initial;
};

struct Dim {
  const char *name;
  int64_t size;
};

class Pool;

/// What an entry point works in.
struct Frame {
  /// Its first int64 says that what the model derives from its weights is up to date. Whoever changes state clears it.
  char *state;
  char *arena;
  /// The calling thread's own scratch memory.
  char *scratch;
  Pool *pool;
  /// The lowest index into `Program::checks` of a check that failed, or `noFailure`.
  int64_t failure;
};
constexpr int64_t noFailure = INT64_MAX;

/// Does tasks `begin` to `end` of a kernel. Tasks are independent, so the bits do not depend on who does which.
using Kernel = void (*)(void *const *buffers, char *scratch, int64_t begin, int64_t end);

struct Entry {
  const char *name;
  List<Tensor> inputs;
  List<Tensor> outputs;
  /// `tensors` holds the inputs, then the outputs.
  void (*run)(Frame *frame, void *const *tensors);
};

struct Program {
  const char *name;
  /// The compiler's version, and the processor that the code is for.
  const char *compiler;
  const char *target;
  List<Dim> dims;
  /// Every input of the graph. An entry point may take fewer.
  List<Tensor> inputs;
  List<State> states;
  /// Those of `forward`, `gradients`, `apply` and `train_step` that the graph has.
  List<Entry> entries;
  /// Draws the state that starts random. It takes no tensors, and may be null.
  void (*initialize)(Frame *frame, void *const *tensors);
  /// The message of each run-time check, with its file and node.
  List<const char *> checks;
  int64_t stateBytes;
  int64_t arenaBytes;
  int64_t scratchBytes;
  /// Zero if no kernel is large enough for threads.
  int64_t parallel;
};

struct Model;

} // namespace gradc::abi

// Functions that return an int return a Status. After a failure, `gradc_error` says why.
extern "C" {
const gradc::abi::Program *gradc_describe();
/// A model that starts from seed 0 and uses one thread. After a failure too, it must be destroyed.
int gradc_create(gradc::abi::Model **model);
void gradc_destroy(gradc::abi::Model *model);
const char *gradc_error(const gradc::abi::Model *model);
/// Puts all state back to its first value, drawing what is random from `seed`.
int gradc_reset(gradc::abi::Model *model, uint64_t seed);
/// Zero asks for one thread for each processor that this process may use.
int gradc_set_threads(gradc::abi::Model *model, int threads);
/// Sets the rate of every parameter group.
int gradc_set_learning_rate(gradc::abi::Model *model, double rate);
/// Copy one state tensor out or in, dense and in PyTorch's layout. `bytes` must be its size.
int gradc_get_state(gradc::abi::Model *model, const char *name, void *data, int64_t bytes);
int gradc_set_state(gradc::abi::Model *model, const char *name, const void *data, int64_t bytes);
/// Runs `Program::entries[entry]`. `dims` holds the caller's size for each named dim, or is null to take the compiled
/// ones. `tensors` holds the inputs, then the outputs. A failed check leaves the state as it was.
int gradc_call(gradc::abi::Model *model, int64_t entry, const int64_t *dims, void *const *tensors);
}
