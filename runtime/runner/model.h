// The runtime's C functions as C++ objects that raise errors.
#pragma once

#include "runtime/abi/training.h"
#include "runtime/cuda/abi.h"
#include "runtime/formats/array.h"
#include "runtime/formats/error.h"
#include "runtime/runner/options.h"

namespace gradc::runner {

using formats::Array;
using formats::Error;
using formats::NamedArray;
using formats::Shape;

inline const abi::Program &program() {
  static const abi::Program &chosen = *gradc_describe();
  return chosen;
}
inline Shape shapeOf(const abi::Tensor &tensor) { return {tensor.shape.begin(), tensor.shape.end()}; }
/// `float32[10, 4]`
inline std::string typeOf(const abi::Tensor &tensor) {
  return toString(formats::elementOf(tensor.dtype), shapeOf(tensor));
}

/// The entry points that users call. Those of runtime/abi/training.h are not among them, and may be null.
abi::List<abi::Entry> entries();
const abi::Entry *findTrainingEntry(std::string_view name);

/// The entry point called `name`. Without a name it is the first, which is `forward` if the graph has outputs.
const abi::Entry &findEntry(const std::optional<std::string> &name);

class Model {
public:
  /// Takes the seed and the threads from `options`.
  explicit Model(const Options &options);

  Array get(const abi::Tensor &state) const;
  /// `value` has the state's own dtype and shape.
  void set(const abi::Tensor &state, const Array &value);
  void setThreads(int threads) { check(gradc_set_threads(handle.get(), threads)); }
  void setLearningRate(double rate) { check(gradc_set_learning_rate(handle.get(), rate)); }

private:
  friend class Call;

  void check(int status) const {
    if (status != abi::ok)
      throw Error(gradc_error(handle.get()));
  }

  std::unique_ptr<abi::Model, decltype(&gradc_destroy)> handle{nullptr, gradc_destroy};
};

/// An entry point with an aligned buffer for each of its tensors.
class Call {
public:
  Call(Model &model, const abi::Entry &entry);

  void operator()() { model.check(gradc_call(handle(), entry.index, entry.dims, pointers.data())); }

  // The call in steps, so that a GPU can work while the next inputs go up to it. On the CPU, and for a number
  // of rows that was not compiled, `start` does it all.
  void upload() { onGpu(gradc_upload, pointers.data()); }
  void start() { inSteps() ? model.check(gradc_start(handle(), index)) : (*this)(); }
  void finish() { onGpu(gradc_finish, pointers.data()); }
  /// Like `finish`, but leaves the outputs where they are.
  void wait() { onGpu(gradc_finish, nullptr); }

  /// `tensor` is one of the entry's inputs.
  std::byte *input(const abi::Tensor &tensor) { return buffers[&tensor - entry.inputs.begin()].get(); }
  /// Converts all of `value`, which is known to fit, into the input's buffer.
  void setInput(const abi::Tensor &tensor, const Array &value);
  /// Keeps a tensor in `buffer` from now on. The outputs are counted after the inputs.
  void bind(int64_t tensor, formats::Buffer buffer) { pointers[tensor] = (buffers[tensor] = std::move(buffer)).get(); }
  /// These share the buffers, so each call changes them.
  std::vector<NamedArray> outputs() const;

private:
  abi::Model *handle() { return model.handle.get(); }
  bool inSteps() const { return gradc_start && index < program().specializations.size; }
  void onGpu(decltype(&gradc_finish) step, void *const *tensors) {
    if (inSteps())
      model.check(step(handle(), index, tensors));
  }

  Model &model;
  const abi::Entry &entry;
  /// Its place in `Program::specializations`, or their number.
  int64_t index;
  std::vector<formats::Buffer> buffers;
  std::vector<void *> pointers;
};

} // namespace gradc::runner
