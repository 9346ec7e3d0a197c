#include "runtime/runner/sizes.h"

#include "runtime/abi/sizing.h"

#include <algorithm>

namespace gradc::runner {
namespace {

/// `input` was read for `entry`.
const abi::Tensor &twinOf(const Input &input, const abi::Entry &entry, const abi::Entry &other) {
  return other.inputs[input.tensor - entry.inputs.begin()];
}

auto takes(const abi::Entry &entry, const std::vector<Input> &inputs) {
  return [&](const abi::Entry &other) {
    return std::ranges::all_of(
        inputs, [&](const Input &input) { return fits(input.array.shape, shapeOf(twinOf(input, entry, other))); });
  };
}

const abi::Entry &rebind(std::vector<Input> &inputs, const abi::Entry &entry, const abi::Entry *other) {
  for (Input &input : inputs)
    input.tensor = &twinOf(input, entry, *other);
  return *other;
}

} // namespace

const abi::Entry &fitCompiled(const abi::Entry &entry, std::vector<Input> &inputs) {
  const abi::Entry *found = abi::findCompiled(program(), entry, takes(entry, inputs));
  return rebind(inputs, entry, found ? found : &entry);
}

const abi::Entry &fitEntry(const abi::Entry &entry, std::vector<Input> &inputs) {
  if (const abi::Entry *found = abi::findCompiled(program(), entry, takes(entry, inputs)))
    return rebind(inputs, entry, found);
  // Like the compiled ones, these last as long as the program.
  static std::vector<std::unique_ptr<abi::SizedEntry>> made;
  auto elementsOf = [&](int64_t i) { return inputs[i].array.elements(); };
  if (auto sized = abi::findRows(program(), entry, takes(entry, inputs), elementsOf))
    return rebind(inputs, entry, made.emplace_back(std::move(sized)).get());
  auto wrong =
      std::ranges::find_if_not(inputs, [](const Input &one) { return fits(one.array.shape, shapeOf(*one.tensor)); });
  try {
    refuseShape(*wrong);
  } catch (const Error &error) {
    throw Error(error.what() + abi::otherSizesText(program(), entry));
  }
}

} // namespace gradc::runner
