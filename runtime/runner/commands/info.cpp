#include "runtime/abi/sizing.h"
#include "runtime/formats/literal.h"
#include "runtime/runner/commands/commands.h"
#include "runtime/runner/model.h"

#include <algorithm>

namespace gradc::runner {
namespace {

using formats::quoteJson;

const char *nameOf(abi::Role role) {
  constexpr const char *names[] = {"parameter", "frozen", "buffer", "optimizer", "random"};
  return names[static_cast<size_t>(role)];
}

int64_t trainedElements() {
  int64_t count = 0;
  for (const abi::State &state : program().states)
    count += state.role == abi::Role::parameter ? state.tensor.elements() : 0;
  return count;
}

Members membersOf(const abi::Tensor &tensor) {
  return {{"name", quoteJson(tensor.name)},
          {"dtype", quoteJson(abi::nameOf(tensor.dtype))},
          {"shape", formats::toString(shapeOf(tensor))}};
}

std::string jsonOf(const abi::List<abi::Tensor> &tensors) {
  Strings items;
  for (const abi::Tensor &tensor : tensors)
    items.push_back(jsonObject(membersOf(tensor)));
  return jsonList(items);
}

std::string asJson() {
  Members dims, sizes, entries;
  Strings states;
  for (const abi::Dim &dim : program().dims) {
    dims.emplace_back(dim.name, std::to_string(dim.size));
    sizes.emplace_back(dim.name, formats::toString(Shape(dim.sizes.begin(), dim.sizes.end())));
  }
  for (const abi::Entry &entry : runner::entries()) {
    Members members{{"inputs", jsonOf(entry.inputs)}, {"outputs", jsonOf(entry.outputs)}};
    if (entry.rowDim >= 0)
      members.emplace_back("rows", quoteJson(program().dims[entry.rowDim].name));
    entries.emplace_back(entry.name, jsonObject(members));
  }
  for (const abi::State &state : program().states) {
    Members members = membersOf(state.tensor);
    members.emplace_back("role", quoteJson(nameOf(state.role)));
    states.push_back(jsonObject(members));
  }
  return jsonObject({{"name", quoteJson(program().name)},
                     {"compiler", quoteJson(program().compiler)},
                     {"target", quoteJson(program().target)},
                     {"dims", jsonObject(dims)},
                     {"sizes", jsonObject(sizes)},
                     {"inputs", jsonOf(program().inputs)},
                     {"entries", jsonObject(entries)},
                     {"state", jsonList(states)},
                     {"parameters", std::to_string(trainedElements())},
                     {"state_bytes", std::to_string(program().stateBytes)},
                     {"arena_bytes", std::to_string(program().arenaBytes)}});
}

/// Tensors under headings, with their types in one column.
class Listing {
public:
  void heading(const std::string &title) { lines.emplace_back("\n" + title, ""); }
  void add(const char *kind, const abi::Tensor &tensor) {
    width = std::max(width, lines.emplace_back(format("  %-11s%s", kind, tensor.name), typeOf(tensor)).first.size());
  }
  std::string text() const {
    std::string result;
    for (const auto &[left, type] : lines)
      result += "\n" + (type.empty() ? left : format("%-*s  %s", static_cast<int>(width), left.c_str(), type.c_str()));
    return result;
  }

private:
  Members lines;
  size_t width = 0;
};

std::string asText() {
  std::string text = format("%s: %s, for %s\n", program().name, program().compiler, program().target);
  for (int64_t dim = 0; dim < program().dims.size; ++dim)
    text += abi::sizesText(program(), nullptr, dim) + "\n";
  text += counted(trainedElements(), "trained parameter") + ", " + counted(program().stateBytes, "byte") +
          " of state, " + counted(program().arenaBytes, "byte") + " of working memory";

  Listing listing;
  for (const abi::Entry &entry : entries()) {
    listing.heading(entry.name + (entry.rowDim < 0 ? "" : ", with " + abi::sizesText(program(), &entry, entry.rowDim)));
    for (const abi::Tensor &tensor : entry.inputs)
      listing.add("input", tensor);
    for (const abi::Tensor &tensor : entry.outputs)
      listing.add("output", tensor);
  }
  if (program().states.size > 0)
    listing.heading("state");
  for (const abi::State &state : program().states)
    listing.add(nameOf(state.role), state.tensor);
  return text + listing.text();
}

} // namespace

void info(const Options &options) { printLine(options.json ? asJson() : asText()); }

} // namespace gradc::runner
