// The runtime's C functions as C++ objects that raise errors.
#pragma once

#include "runtime/shell/formats/array.h"
#include "runtime/shell/formats/error.h"
#include "runtime/shell/options.h"

namespace gradc::shell {

using formats::Array;
using formats::Error;
using formats::NamedArray;
using formats::Shape;

inline const abi::Program &program() { return *gradc_describe(); }
inline Shape shapeOf(const abi::Tensor &tensor) { return {tensor.shape.begin(), tensor.shape.end()}; }
/// `float32[10, 4]`
inline std::string typeOf(const abi::Tensor &tensor) {
  return toString(formats::elementOf(tensor.dtype), shapeOf(tensor));
}

/// The entry point called `name`. Without a name it is the first, which is `forward` if the graph has outputs.
const abi::Entry &findEntry(const std::optional<std::string> &name);

class Model {
public:
  /// Takes the seed and the threads from `options`.
  explicit Model(const Options &options);

  Array get(const abi::Tensor &state) const;
  /// `value` has the state's own dtype and shape.
  void set(const abi::Tensor &state, const Array &value);
  void setLearningRate(double rate) { check(gradc_set_learning_rate(handle.get(), rate)); }
  void call(int64_t entry, void *const *tensors) { check(gradc_call(handle.get(), entry, nullptr, tensors)); }

private:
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

  void operator()() { model.call(index, pointers.data()); }

  /// `tensor` is one of the entry's inputs.
  std::byte *input(const abi::Tensor &tensor) { return buffers[&tensor - entry.inputs.begin()].get(); }
  /// Converts all of `value`, which is known to fit, into the input's buffer.
  void setInput(const abi::Tensor &tensor, const Array &value);
  /// These share the buffers, so each call changes them.
  std::vector<NamedArray> outputs() const;

private:
  Model &model;
  const abi::Entry &entry;
  int64_t index;
  std::vector<formats::Buffer> buffers;
  std::vector<void *> pointers;
};

} // namespace gradc::shell
