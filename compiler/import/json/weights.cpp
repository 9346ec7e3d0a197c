#include "compiler/import/json/weights.h"

#include "compiler/import/json/dependencies.h"
#include "ir/builder/spelling.h"
#include "ir/graph/entries.h"
#include "ir/graph/mapped_elements.h"
#include "ir/graph/primitives.h"
#include "ir/graph/state_keys.h"
#include "runtime/formats/archive.h"
#include "runtime/formats/convert.h"
#include "runtime/formats/error.h"
#include "runtime/formats/state_dict.h"

#include "llvm/Support/JSON.h"

using namespace mlir;

namespace gradc {

Tensor constantOf(const formats::Array &array, DType dtype) {
  RankedTensorType type = prim::tensorType(array.shape, dtype);
  if (array.element == formats::elementOf(dtype))
    if (ElementsAttr mapped = mappedElements(type, {array.data, static_cast<size_t>(array.bytes())}))
      return build<MappedOp>(mapped).getResult();
  formats::Array converted = formats::convert(array, dtype);
  const void *data = converted.data.get();
  size_t bytes = converted.bytes();
  return prim::constant(dtype == DType::boolean
                            ? DenseElementsAttr::get(type, ArrayRef(static_cast<const bool *>(data), bytes))
                            : DenseElementsAttr::getFromRawBuffer(type, {static_cast<const char *>(data), bytes}));
}

static Tensor readState(formats::Archive &archive, const std::string &path, const std::string &name, Tensor like) {
  formats::Array array = archive.read(name);
  if (Dims(array.shape) != Dims(like.shape()))
    fail("{0}: '{1}' is {2} in the file, but {3} in the graph", path, name, toString(array.element, array.shape), like);
  return formats::within(llvm::formatv("{0}: '{1}'", path, name), [&] { return constantOf(array, like.dtype()); });
}

static bool isOptimizerState(StringRef name) { return name.starts_with("optimizer."); }

llvm::StringSet<> loadWeights(Graph &graph, const std::string &path) {
  Dependencies::add(path);
  formats::Archive archive = formats::openArchive(path);
  std::vector<std::string> known;
  for (const Model::State &state : graph.states())
    if (state.role <= abi::Role::buffer)
      known.push_back(state.name);
  llvm::sort(known);

  llvm::StringSet<> loaded;
  for (const std::string &name : archive.names()) {
    if (!llvm::binary_search(known, name)) {
      if (isOptimizerState(name))
        continue;
      fail("{0}: '{1}' is in the file, but is no parameter or buffer{2}", path, name, suggestion(name, known));
    }
    graph.restart(name, [&](Tensor zeros) { return readState(archive, path, name, zeros); });
    loaded.insert(name);
  }
  return loaded;
}

static void startFrom(formats::Archive &archive, const std::string &path, StateOp state) {
  auto type = cast<RankedTensorType>(state.getType());
  Tensor start = readState(archive, path, state.getSymName().str(), prim::full(type.getShape(), 0, dtypeOf(type)));
  state.setInitialAttr(knownElements(start));
}

void loadOptimizerState(ModuleOp graph, const std::string &path) {
  formats::Archive archive = formats::openArchive(path);
  SymbolTable states(graph);
  const auto &names = archive.names();
  for (const std::string &name : llvm::make_filter_range(names, isOptimizerState)) {
    auto state = states.lookup<StateOp>(name);
    if (!state)
      fail("{0}: '{1}' is in the file, but the optimizer keeps no such state", path, name);
    startFrom(archive, path, state);
  }
}

void loadStateKeys(ModuleOp graph, const std::string &path) {
  formats::Metadata metadata = formats::openArchive(path).metadata;
  if (!metadata.contains(formats::stateKeysKey))
    return;
  auto keys = llvm::expectedToOptional(llvm::json::parse<formats::Metadata>(metadata.at(formats::stateKeysKey)));
  if (!keys)
    fail("{0}: its metadata '{1}' is no JSON object of names", path, formats::stateKeysKey);
  SymbolTable states(graph);
  NamedAttrList named;
  for (const auto &[key, name] : *keys) {
    // A state's own name always means that state.
    auto state = states.lookup<StateOp>(name);
    if (state && state.getRole() <= Role::buffer && !key.empty() && (key == name || !states.lookup(key)))
      named.append(key, state.getSymNameAttr());
  }
  graph->setAttr(stateKeysAttribute, named.getDictionary(graph.getContext()));
}

void replaceWeights(ModuleOp graph, const std::string &path) try {
  formats::StateKeys keys;
  for (auto [key, state] : stateKeysOf(graph))
    keys.add(key.str(), state.str());
  formats::Archive archive = keys.byState(formats::openArchive(path));
  llvm::StringSet<> given(llvm::from_range, archive.names()), weights;
  Block constants;
  OpBuilder builder(graph.getContext());
  builder.setInsertionPointToEnd(&constants);
  Scope scope(builder, graph.getLoc());
  for (StateOp state : graph.getOps<StateOp>()) {
    bool isGiven = given.contains(state.getSymName());
    auto role = static_cast<abi::Role>(state.getRole());
    if (role > abi::Role::buffer || (!isGiven && keys.isOptional(state.getSymName().str(), role)))
      continue;
    if (!isGiven)
      fail("{0}: '{1}' is missing from the file", path, state.getSymName());
    startFrom(archive, path, state);
    weights.insert(state.getSymName());
  }
  for (const std::string &name : archive.names())
    if (!weights.contains(name) && !isOptimizerState(name) && !name.starts_with("random."))
      fail("{0}: '{1}' is in the file, but is no parameter or buffer", path, name);
  for (EntryOp entry : presets::initialize.allIn(graph))
    for (WriteOp write : llvm::make_early_inc_range(entry.getOps<WriteOp>()))
      if (weights.contains(write.getState()))
        write.erase();
} catch (const formats::Error &error) {
  throw UserError(errorMessage(graph.getLoc(), error.what()));
}

} // namespace gradc
