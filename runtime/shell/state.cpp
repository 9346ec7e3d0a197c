#include "runtime/shell/state.h"

#include "runtime/shell/formats/convert.h"

#include <set>

namespace gradc::shell {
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

} // namespace

std::vector<abi::Tensor> tensorsOf(Part part) {
  std::vector<abi::Tensor> tensors;
  for (const abi::State &state : program().states)
    if (isIn(part, state.role))
      tensors.push_back(state.tensor);
  return tensors;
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

void setState(Model &model, Part part, const formats::Archive &archive) {
  Strings differences, names = archive.names();
  std::set<std::string> unused(names.begin(), names.end());
  for (const abi::Tensor &tensor : tensorsOf(part)) {
    if (!unused.erase(tensor.name)) {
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

} // namespace gradc::shell
