#include "runtime/runner/model.h"

#include "runtime/formats/convert.h"

#include <algorithm>

namespace gradc::runner {

abi::List<abi::Entry> entries() {
  const abi::List<abi::Entry> &all = program().entries;
  return {all.items, std::ranges::find_if(all, abi::isTrainingEntry, &abi::Entry::name) - all.items};
}

const abi::Entry *findTrainingEntry(std::string_view name) {
  const abi::Entry *found = std::ranges::find(program().entries, name, &abi::Entry::name);
  return found == program().entries.end() ? nullptr : found;
}

const abi::Entry &findEntry(const std::optional<std::string> &name) {
  Strings present;
  for (const abi::Entry &entry : entries()) {
    if (!name || *name == entry.name)
      return entry;
    present.emplace_back(entry.name);
  }
  std::string wanted = name.value_or("forward");
  std::string message = "there is no entry point '" + wanted + "' (the model has " + join(present) + ")";
  if (wanted == "forward")
    throw Error(message + "; it needs a graph with \"outputs\"");
  if (wanted == "gradients")
    throw Error(message + "; it needs a graph with a \"loss\"");
  if (wanted == "apply" || wanted == "train_step")
    throw Error(message + R"(; it needs a graph with a "loss" and an "optimizer")");
  throw UsageError(message + didYouMean(wanted, present));
}

Model::Model(const Options &options) {
  abi::Model *created = nullptr;
  int status = gradc_create(&created);
  handle.reset(created);
  check(status);
  setThreads(options.threads);
  if (uint64_t seed = options.seed.value_or(0); seed != 0)
    check(gradc_reset(handle.get(), seed));
}

Array Model::get(const abi::Tensor &state) const {
  formats::Buffer buffer = formats::allocate(state.bytes());
  check(gradc_get_state(handle.get(), state.name, buffer.get(), state.bytes()));
  return {formats::elementOf(state.dtype), shapeOf(state), buffer};
}

void Model::set(const abi::Tensor &state, const Array &value) {
  check(gradc_set_state(handle.get(), state.name, value.data.get(), value.bytes()));
}

Call::Call(Model &model, const abi::Entry &entry) : model(model), entry(entry) {
  const abi::List<abi::Entry> &compiled = program().specializations;
  index = std::ranges::find_if(compiled, [&](const abi::Entry &each) { return &each == &entry; }) - compiled.begin();
  for (const abi::List<abi::Tensor> &tensors : {entry.inputs, entry.outputs})
    for (const abi::Tensor &tensor : tensors)
      pointers.push_back(buffers.emplace_back(formats::allocate(tensor.bytes())).get());
}

void Call::setInput(const abi::Tensor &tensor, const Array &value) {
  formats::convertInto(value, tensor.dtype, input(tensor));
}

std::vector<NamedArray> Call::outputs() const {
  std::vector<NamedArray> result;
  auto buffer = buffers.begin() + entry.inputs.size;
  for (const abi::Tensor &tensor : entry.outputs) {
    // A graph may list one value twice.
    if (!std::ranges::count(result, tensor.name, &NamedArray::name))
      result.push_back({tensor.name, {formats::elementOf(tensor.dtype), shapeOf(tensor), *buffer}});
    ++buffer;
  }
  return result;
}

} // namespace gradc::runner
