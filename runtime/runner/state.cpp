#include "runtime/runner/state.h"

#include "runtime/formats/convert.h"
#include "runtime/formats/file.h"
#include "runtime/formats/state_dict.h"

#include <algorithm>
#include <set>

namespace gradc::runner {
namespace {

bool isIn(Part part, abi::Role role) {
  if (part == Part::carried)
    return role == abi::Role::buffer || role == abi::Role::random;
  return (role == abi::Role::optimizer || role == abi::Role::random) == (part == Part::rest);
}

[[noreturn]] void refuse(const formats::Archive &archive, Strings differences) {
  constexpr size_t most = 20;
  if (size_t count = differences.size(); count > most) {
    differences.resize(most);
    differences.push_back("and " + std::to_string(count - most) + " more");
  }
  throw Error(archive.path + ": it does not fit the model:\n  " + join(differences, "\n  "));
}

formats::StateKeys keysOf(Part part) {
  formats::StateKeys keys;
  for (const abi::StateKey &key : program().stateKeys)
    if (part == Part::weights)
      keys.add(key.key, program().states[key.state].tensor.name);
  return keys;
}

} // namespace

std::vector<abi::Tensor> tensorsOf(Part part) {
  std::vector<abi::Tensor> tensors;
  for (const abi::State &state : program().states)
    if (isIn(part, state.role))
      tensors.push_back(state.tensor);
  return tensors;
}

Strings namesOf(Part part) {
  Strings names;
  for (const abi::Tensor &tensor : tensorsOf(part))
    names.emplace_back(tensor.name);
  return names;
}

std::vector<NamedArray> getState(const Model &model, Part part) {
  std::vector<NamedArray> arrays;
  for (const abi::Tensor &tensor : tensorsOf(part))
    arrays.push_back({tensor.name, model.get(tensor)});
  return arrays;
}

void putState(Model &model, Part part, const std::vector<NamedArray> &arrays) {
  auto next = arrays.begin();
  for (const abi::Tensor &tensor : tensorsOf(part))
    model.set(tensor, next++->array);
}

void setState(Model &model, Part part, const formats::Archive &file) {
  formats::StateKeys keys = keysOf(part);
  formats::Archive archive = keys.byState(file);
  Strings differences, names = archive.names();
  std::set<std::string> unused(names.begin(), names.end());
  for (const abi::State &state : program().states) {
    const abi::Tensor &tensor = state.tensor;
    if (!isIn(part, state.role))
      continue;
    if (!unused.erase(tensor.name)) {
      if (!keys.isOptional(tensor.name, state.role))
        differences.push_back(format("'%s', %s, is missing from the file", tensor.name, typeOf(tensor).c_str()));
      continue;
    }
    Array array = archive.read(tensor.name);
    if (array.shape != shapeOf(tensor))
      differences.push_back(format("'%s' is %s in the file, but %s in the model", tensor.name,
                                   toString(array.element, array.shape).c_str(), typeOf(tensor).c_str()));
    else
      model.set(tensor, formats::within(archive.path + ": array '" + tensor.name + "'",
                                        [&] { return formats::convert(array, tensor.dtype); }));
  }
  for (const std::string &name : unused)
    differences.push_back("'" + name + "' is in the file, but not in the model");
  if (!differences.empty())
    refuse(archive, differences);
}

Strings untrainedParameters() {
  Strings names(program().drawnParameters.begin(), program().drawnParameters.end()), filled;
  bool isAnyGiven = false;
  for (const abi::State &state : program().states) {
    if (state.role == abi::Role::parameter) {
      filled.emplace_back(state.tensor.name);
      isAnyGiven |= state.initial.size > 0 && state.initial.size == state.tensor.bytes();
    }
  }
  if (!isAnyGiven && std::ranges::count(program().states, abi::Role::optimizer, &abi::State::role))
    names = filled;
  // Trained weights may have taken the place of those beside the program.
  if (program().weightsFile) {
    std::string folder = formats::folderOf(formats::followLinks("/proc/self/exe"));
    formats::Archive beside = keysOf(Part::weights).byState(formats::openArchive(folder + program().weightsFile));
    std::erase_if(names, [&](const std::string &name) { return beside.contains(name); });
  }
  return names;
}

} // namespace gradc::runner
