// What the compiler's output, the runtime core and their clients agree on.
//
// Every field is a pointer or eight bytes wide, and codegen/llvm/descriptor.cpp mirrors these structs field by
// field. In a library, the `gradc` prefix of each function becomes the model's name.
#pragma once

#include "runtime/abi/types.h"

namespace gradc::abi {

enum Status : int { ok, checkFailed, badArgument, outOfMemory, deviceFailed, unsupportedProcessor, fileFailed };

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
  /// The first value, in PyTorch's layout: every element, one element that fills it, or nothing for zeros. A size
  /// without items says that it is in `Program::weightsFile`.
  List<char> initial;
};

/// A key of the `state_dict` of the module that a graph was exported from. A tied weight has several.
struct StateKey {
  const char *key;
  /// Its place in `Program::states`.
  int64_t state;
};

struct Dim {
  const char *name;
  /// The largest of `sizes`, which are those that it was compiled for, rising.
  int64_t size;
  List<int64_t> sizes;
};

/// Where a processor tells what it can do: cpuid's registers, the registers that the system saves and a bit for each
/// version of AVX10; or on AArch64, Linux's two words.
enum FeatureWord : int64_t {
  leaf1Ecx,
  leaf7Ebx,
  leaf7Ecx,
  leaf7Edx,
  leaf7Sub1Eax,
  leaf7Sub1Edx,
  extendedEcx,
  xcr0,
  avx10Versions,
  hwcap,
  hwcap2,
  featureWords
};

/// Instructions that a processor has if all of `bits` are set.
struct Feature {
  const char *name;
  FeatureWord word;
  uint64_t bits;
};

class Pool;

/// What an entry point works in. Its fields have the same offsets on every target.
struct Frame {
  /// Its first int64 says that what the model derives from its weights is up to date. Whoever changes them clears it.
  alignas(8) char *state;
  /// The same, or another model's `state`. What lies from `Program::ownBytes` on is reached through this.
  alignas(8) char *weights;
  alignas(8) char *arena;
  /// The calling thread's own scratch memory.
  alignas(8) char *scratch;
  alignas(8) Pool *pool;
  /// The lowest index into `Program::checks` of a check that failed, or `noFailure`.
  alignas(8) int64_t failure;
};
constexpr int64_t noFailure = INT64_MAX;

/// Does tasks `begin` to `end` of a kernel. Tasks are independent, so the bits do not depend on who does which.
using Kernel = void (*)(void *const *buffers, char *scratch, int64_t begin, int64_t end);

/// A long run of kernels is a table, which compiles far faster than a call for each. The table counts in a list of
/// pointers that the entry point fills in.
struct TableCall {
  int64_t kernel, tasks;
  /// How many of the `TableBuffer`s are this call's.
  int64_t buffers;
  /// Where its facts for a profile start in their text.
  int64_t facts;
};
struct TableBuffer {
  /// A place in the list of pointers, or if negative the complement of one in the entry point's tensors.
  int64_t base, offset;
};

/// Whether a parallel loop has so few steps that they run one after another, with the threads sharing out each kernel.
constexpr bool takesStepsInTurn(int64_t steps, int64_t threads) { return 2 * steps <= threads; }

/// How an entry point is given one of its tensors.
struct Argument {
  int64_t bytes;
  /// The axis that grows with the number of rows, or -1. The rows then lie one after another in each of `runs` pieces.
  int64_t rowAxis;
  int64_t runs;
  /// Room in the arena, for rows that the entry point cannot use where they are.
  int64_t stagedAt;
};

/// An entry point, at one size of each dim.
struct Entry {
  const char *name;
  List<Tensor> inputs;
  List<Tensor> outputs;
  /// `tensors` holds the inputs, then the outputs.
  void (*run)(Frame *frame, void *const *tensors);
  /// One for each of `tensors`.
  const Argument *arguments;
  /// Its place in `Program::entries`, or that of its twin there.
  int64_t index;
  const int64_t *dims;
  /// The dim that may have any size, because the rows that it counts are independent. Otherwise -1, and `whyFixed` says
  /// what stood in the way, or is empty.
  int64_t rowDim;
  const char *whyFixed;
  /// Whether it writes only the state before `Program::ownBytes`.
  int64_t keepsWeights;

  int64_t tensorCount() const { return inputs.size + outputs.size; }
  const Tensor &tensor(int64_t i) const { return i < inputs.size ? inputs[i] : outputs[i - inputs.size]; }
};

/// A model's code for one kind of processor, and the layout of its state there.
struct Program {
  const char *name;
  /// The compiler's version, the processor that this code is for, and all that the model was compiled for.
  const char *compiler;
  const char *target;
  const char *targets;
  List<Feature> needs;
  /// The same model for the next best processor, or null.
  const Program *fallback;
  List<Dim> dims;
  /// Every input of the graph. An entry point may take fewer.
  List<Tensor> inputs;
  List<State> states;
  /// Those of `forward`, `gradients`, `apply` and `train_step` that the graph has, at the largest sizes.
  List<Entry> entries;
  /// The same array, which goes on with each entry point at every other combination of sizes.
  List<Entry> specializations;
  /// These draw the state that starts random, and derive state from the weights. They take no tensors, and may be null.
  void (*initialize)(Frame *frame, void *const *tensors);
  void (*prepare)(Frame *frame, void *const *tensors);
  /// The name of the file beside the program that holds its weights, or null.
  const char *weightsFile;
  /// The message of each run-time check, with its file and node.
  List<const char *> checks;
  int64_t stateBytes;
  /// The start of the state, which each model has for itself: what `forward` writes, and the random state.
  int64_t ownBytes;
  int64_t arenaBytes;
  int64_t scratchBytes;
  /// Zero if no kernel, for any of the processors, is large enough for threads.
  int64_t parallel;
  /// Empty unless the graph was exported. A file of weights may then lack the buffers that have no key.
  List<StateKey> stateKeys;
  /// The parameters whose first values `initialize` makes up.
  List<const char *> drawnParameters;
};

struct Model;

/// Processors fetch cache lines in pairs, so what two threads write is kept this far apart.
constexpr int64_t lineBytes = 128;
constexpr int64_t roundUp(int64_t bytes, int64_t unit = lineBytes) { return (bytes + unit - 1) / unit * unit; }

/// The room for a Model itself.
constexpr int64_t headBytes = 768;
/// All the memory of a model on a CPU, at any alignment.
constexpr int64_t modelBytes(int64_t state, int64_t arena, int64_t scratch) {
  return lineBytes + headBytes + roundUp(state) + roundUp(arena) + roundUp(scratch);
}

} // namespace gradc::abi

// Functions that return an int return a Status. After a failure, `gradc_error` says why.
extern "C" {
/// The best program that this processor can run, or the best of all if it can run none. It asks the processor each
/// time.
const gradc::abi::Program *gradc_describe();
/// A model that starts from seed 0 and uses one thread. After a failure too, it must be destroyed.
int gradc_create(gradc::abi::Model **model);
/// The same in the caller's memory. Only a model for a CPU has it.
int gradc_init(gradc::abi::Model **model, void *memory, int64_t bytes);
/// These make a model that reads the weights of `source`. Nothing may change weights while they are shared.
int gradc_create_shared(gradc::abi::Model **model, gradc::abi::Model *source);
int gradc_init_shared(gradc::abi::Model **model, void *memory, int64_t bytes, gradc::abi::Model *source);
void gradc_destroy(gradc::abi::Model *model);
const char *gradc_error(const gradc::abi::Model *model);
const char *gradc_status_message(int status);
/// The `Program::target` that the model runs.
const char *gradc_processor(const gradc::abi::Model *model);
/// Puts all state back to its first value, drawing what is random from `seed`.
int gradc_reset(gradc::abi::Model *model, uint64_t seed);
/// Starts the random numbers of later calls afresh, and changes no other state.
int gradc_set_seed(gradc::abi::Model *model, uint64_t seed);
/// Zero asks for one thread for each processor that this process may use.
int gradc_set_threads(gradc::abi::Model *model, int threads);
/// Sets the rate of every parameter group.
int gradc_set_learning_rate(gradc::abi::Model *model, double rate);
/// Copy one state tensor out or in, dense and in PyTorch's layout. `bytes` must be its size.
int gradc_get_state(gradc::abi::Model *model, const char *name, void *data, int64_t bytes);
int gradc_set_state(gradc::abi::Model *model, const char *name, const void *data, int64_t bytes);
/// Safetensors files. `save` writes the weights, and `save_all` the optimizer's and the random state too.
int gradc_load(gradc::abi::Model *model, const char *path);
int gradc_save(gradc::abi::Model *model, const char *path);
int gradc_save_all(gradc::abi::Model *model, const char *path);
/// Runs `Program::entries[entry]`. `dims` holds the caller's size for each named dim, or is null to take the largest
/// ones. `tensors` holds the inputs, then the outputs. A failed check leaves the state as it was.
int gradc_call(gradc::abi::Model *model, int64_t entry, const int64_t *dims, void *const *tensors);
/// For wrappers in other languages. `type` gets the dtype, the rank and up to `maxRank` sizes: of one of the tensors
/// that such a call takes, or of a state tensor.
int gradc_tensor_type(gradc::abi::Model *model, int64_t entry, const int64_t *dims, int64_t tensor, int64_t *type);
int gradc_state_type(gradc::abi::Model *model, const char *name, int64_t *type);
}
