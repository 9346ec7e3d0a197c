// From the command line's DATA to an array for each input.
#pragma once

#include "runtime/runner/model.h"

namespace gradc::runner {

struct Input {
  const abi::Tensor *tensor;
  /// As it was given. Every value converts to the tensor's dtype, but the shape is not checked yet.
  Array array;
  /// What a message about it starts with: `x.npy: input 'x'`.
  std::string label;
};

enum class Missing { refuse, skip };

/// Reads the inputs of `entry`, in its order. Data for the model's other inputs is left unread.
std::vector<Input> readInputs(const Strings &arguments, const abi::Entry &entry, Missing missing = Missing::refuse);

/// Fills the inputs of `call` with normal floats and zero integers.
void makeUpInputs(Call &call, const abi::Entry &entry, uint64_t seed);

/// Whether the shapes are equal, or one only has more axes of size 1, as a column of labels does.
bool fits(const Shape &given, const Shape &wanted);

/// Raises the error for an input that has the wrong shape. The first `freeAxes` axes were allowed to differ.
[[noreturn]] void refuseShape(const Input &input, size_t freeAxes = 0);

} // namespace gradc::runner
