#include "runtime/runner/data.h"

#include "runtime/formats/archive.h"
#include "runtime/formats/convert.h"
#include "runtime/formats/file.h"
#include "runtime/formats/literal.h"
#include "runtime/formats/npy.h"
#include "runtime/formats/scalar.h"
#include "runtime/runner/random.h"

#include <algorithm>
#include <unistd.h>

namespace gradc::runner {
namespace {

using formats::Archive;
using formats::hasExtension;
using formats::isArchiveName;
using formats::within;

std::string abbreviated(const std::string &text) { return text.size() > 60 ? text.substr(0, 57) + "..." : text; }

std::string listed(Strings names) {
  constexpr size_t most = 12;
  if (names.size() > most) {
    names.resize(most);
    names.emplace_back("...");
  }
  return names.empty() ? "none" : join(names);
}

Strings inputNames() {
  Strings names;
  auto add = [&](const abi::List<abi::Tensor> &tensors) {
    for (const abi::Tensor &tensor : tensors)
      if (!std::ranges::count(names, tensor.name))
        names.emplace_back(tensor.name);
  };
  add(program().inputs);
  for (const abi::Entry &entry : entries())
    add(entry.inputs);
  return names;
}

Input inputFrom(const std::string &source, const abi::Tensor &tensor, Array array) {
  return {&tensor, std::move(array), source + ": input '" + tensor.name + "'"};
}

Input fromLiteral(const std::string &source, std::string_view json, const abi::Tensor &tensor) {
  Input input = inputFrom(source, tensor, {});
  input.array = within(input.label, [&] { return formats::parseLiteral(json, tensor.dtype); });
  if (formats::spellsShape(input.array.shape, shapeOf(tensor)))
    input.array.shape = shapeOf(tensor);
  return input;
}

Input fromArchive(const Archive &archive, const std::string &key, const abi::Tensor &tensor) {
  if (!archive.contains(key))
    throw Error(archive.path + ": there is no array '" + key + "' (it holds " + listed(archive.names()) + ")" +
                didYouMean(key, archive.names()));
  return inputFrom(archive.path, tensor, archive.read(key));
}

/// Reads the VALUE of `NAME=VALUE`.
Input fromValue(const std::string &value, const abi::Tensor &tensor) {
  if (hasExtension(value, ".npy"))
    return inputFrom(value, tensor, formats::readNpy(value));
  if (hasExtension(value, ".json"))
    return fromLiteral(value, within(value, [&] { return formats::mapFile(value); }).text(), tensor);
  if (isArchiveName(value)) {
    Archive archive = formats::openArchive(value);
    return fromArchive(archive, archive.members.size() == 1 ? archive.names()[0] : tensor.name, tensor);
  }
  if (size_t colon = value.rfind(':'); colon != std::string::npos && isArchiveName(value.substr(0, colon)))
    return fromArchive(formats::openArchive(value.substr(0, colon)), value.substr(colon + 1), tensor);
  // A shell takes the quotes off x="nan".
  if (value == "nan" || value == "inf" || value == "-inf")
    return fromLiteral("the command line", formats::quoteJson(value), tensor);
  bool looksLikePath = value.find_first_of("[{\"") == std::string::npos &&
                       value.find_first_not_of("0123456789+-.eE ") != std::string::npos && value != "true" &&
                       value != "false";
  if (looksLikePath)
    throw Error("input '" + std::string(tensor.name) + "': '" + abbreviated(value) +
                "' is neither JSON nor the name of a .npy, .npz, .safetensors or .json file");
  return fromLiteral("the command line", value, tensor);
}

/// The DATA arguments, sorted into those that name an input and those that are whole files.
class Sources {
public:
  explicit Sources(const Strings &arguments) {
    Strings names = inputNames();
    for (const std::string &argument : arguments) {
      size_t equals = argument.find('=');
      std::string name = argument.substr(0, equals);
      if (equals != std::string::npos && std::ranges::count(names, name)) {
        if (!values.emplace(name, argument.substr(equals + 1)).second)
          throw UsageError("input '" + name + "' is given twice");
      } else if (isArchiveName(argument) && (equals == std::string::npos || access(argument.c_str(), F_OK) == 0)) {
        archives.push_back(formats::openArchive(argument)); // A path may hold an equals sign too.
      } else if (equals != std::string::npos) {
        throw Error("there is no input '" + abbreviated(name) + "' (the inputs are " + listed(names) + ")" +
                    didYouMean(name, names));
      } else {
        throw UsageError("'" + abbreviated(argument) +
                         "' is not DATA; write NAME=FILE.npy or NAME=JSON, or give a .npz or .safetensors file");
      }
    }
  }

  /// `NAME=VALUE` wins over a whole file.
  std::optional<Input> read(const abi::Tensor &tensor) const {
    if (auto value = values.find(tensor.name); value != values.end())
      return fromValue(value->second, tensor);
    auto holdsIt = [&](const Archive &archive) { return archive.contains(tensor.name); };
    auto first = std::ranges::find_if(archives, holdsIt);
    if (first == archives.end())
      return std::nullopt;
    if (auto second = std::find_if(first + 1, archives.end(), holdsIt); second != archives.end())
      throw Error(first->path + " and " + second->path + " both give input '" + tensor.name + "'");
    return fromArchive(*first, tensor.name, tensor);
  }

  [[noreturn]] void refuseMissing(const abi::Tensor &tensor, const abi::Entry &entry) const {
    const char *name = tensor.name;
    std::string message = format("%s needs the input '%s', %s", entry.name, name, typeOf(tensor).c_str());
    if (archives.empty())
      throw Error(message + format("; give it as %s=FILE.npy or %s=JSON", name, name));
    Strings keys;
    for (const Archive &archive : archives) {
      Strings held = archive.names();
      message += "; " + archive.path + " holds " + listed(held);
      keys.insert(keys.end(), held.begin(), held.end());
    }
    throw Error(message + format(" (%s=FILE:KEY takes one under another name)", name) + didYouMean(name, keys));
  }

private:
  std::map<std::string, std::string> values;
  std::vector<Archive> archives;
};

/// The `--dim` settings that might make `wanted` into `given`. The program does not say which axis has which name, so
/// this goes by their sizes.
Strings dimSettings(const Shape &given, const Shape &wanted, size_t freeAxes) {
  Strings settings;
  for (size_t axis = freeAxes; axis < wanted.size() && given.size() == wanted.size(); ++axis) {
    if (given[axis] == wanted[axis])
      continue;
    Strings choices;
    for (const abi::Dim &dim : program().dims)
      if (dim.size == wanted[axis])
        choices.push_back(std::string("--dim ") + dim.name + "=" + std::to_string(given[axis]));
    if (choices.empty())
      return {};
    settings.push_back(join(choices, " or "));
  }
  return settings;
}

} // namespace

std::vector<Input> readInputs(const Strings &arguments, const abi::Entry &entry, Missing missing) {
  Sources sources(arguments);
  std::vector<Input> inputs;
  for (const abi::Tensor &tensor : entry.inputs) {
    if (std::optional<Input> input = sources.read(tensor)) {
      within(input->label, [&] { formats::checkConvertible(input->array, tensor.dtype); });
      inputs.push_back(*input);
    } else if (missing == Missing::refuse) {
      sources.refuseMissing(tensor, entry);
    }
  }
  return inputs;
}

void makeUpInputs(Call &call, const abi::Entry &entry, uint64_t seed) {
  Random random(seed, 0);
  for (const abi::Tensor &tensor : entry.inputs) {
    std::vector<float> values(tensor.elements());
    if (formats::isFloat(formats::elementOf(tensor.dtype)))
      std::ranges::generate(values, [&] { return random.normal(); });
    if (!values.empty())
      call.setInput(tensor, formats::viewOf(formats::Element::float32, shapeOf(tensor), values.data()));
  }
}

bool fits(const Shape &given, const Shape &wanted) {
  auto squeezed = [](Shape shape) {
    std::erase(shape, 1);
    return shape;
  };
  return given.size() == wanted.size() ? given == wanted : squeezed(given) == squeezed(wanted);
}

void refuseShape(const Input &input, size_t freeAxes) {
  Shape wanted = shapeOf(*input.tensor);
  std::string message = input.label + " has the shape " + formats::toString(input.array.shape) +
                        ", but the model takes " + formats::toString(wanted);
  if (freeAxes)
    message += " and only the number of rows may differ";
  if (Strings settings = dimSettings(input.array.shape, wanted, freeAxes); !settings.empty())
    message += "; to change a named size, compile with " + join(settings, " ");
  throw Error(message);
}

} // namespace gradc::runner
