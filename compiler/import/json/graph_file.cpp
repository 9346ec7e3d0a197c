#include "compiler/import/json/graph_file.h"

#include "compiler/import/json/keys.h"
#include "compiler/import/json/node_order.h"
#include "compiler/import/json/parse.h"
#include "compiler/import/json/registry.h"
#include "compiler/import/json/weights.h"
#include "ir/builder/spelling.h"
#include "ir/graph/primitives.h"
#include "ir/ops/support/ops.h"
#include "runtime/formats/literal.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

#include <nlohmann/json.hpp>

using llvm::ArrayRef;
using llvm::StringRef;

namespace gradc {
namespace {

std::vector<std::string> namesOf(ArrayRef<keys::Key> keys) {
  std::vector<std::string> names;
  for (const keys::Key &key : keys)
    names.push_back(key.name.str());
  return names;
}

Shape readShape(const Field &spec) {
  if (!spec["shape"].isList())
    spec["shape"].reject("a list of sizes");
  return llvm::map_to_vector<6>(spec["shape"].items(), std::mem_fn(&Field::integer));
}

DType readDType(const Field &spec) { return spec["dtype"] ? spec["dtype"].dtype() : DType::float32; }

Tensor readValue(const Field &value, Tensor zeros) {
  Tensor constant = value.literal(zeros.dtype());
  Shape given = constant.shape(), wanted = zeros.shape();
  auto elements = constant.value().getDefiningOp<ConstantOp>().getValue();
  if (given.empty())
    return prim::constant(elements.resizeSplat(zeros.type()));
  bool flat = given.size() == 1 && given[0] == zeros.numel();
  if (!flat && !formats::spellsShape({given.begin(), given.end()}, {wanted.begin(), wanted.end()}))
    fail("'value' is {0}, but 'shape' asks for {1}", constant, zeros);
  return zeros.numel() == 0 ? zeros : prim::constant(elements.reshape(zeros.type()));
}

Tensor readInit(const Field &init, Tensor zeros) {
  StringRef name = init.isText() ? init.text() : init["name"].text();
  Arguments arguments = init.isText() ? Arguments() : keywordsOf(init, {"name"});
  arguments.subject = zeros;
  return invoke(inits, name.rtrim('_').str() + "_", arguments).tensors[0];
}

class Reader {
public:
  Reader(Graph &graph, const Field &file, StringRef path)
      : graph(graph), file(file), path(path), nodes(file["nodes"].items()) {}

  mlir::OwningOpRef<mlir::ModuleOp> read(const std::map<std::string, int64_t> &dims) {
    readDims(dims);
    for (const auto &[name, spec] : file["inputs"].members())
      about("input '" + name + "'", [&] {
        spec.allowKeys(namesOf(keys::input));
        graph.input(name, readShape(spec), readDType(spec));
      });
    for (const auto &[name, spec] : file["parameters"].members())
      readState(name, spec, /*isParameter=*/true);
    for (const auto &[name, spec] : file["buffers"].members())
      readState(name, spec, /*isParameter=*/false);
    for (size_t place = 0; place < nodes.size(); ++place)
      readNode(place);
    readWeights();
    readResults();
    if (file["optimizer"])
      about("optimizer", [&] { readOptimizer(graph, file["optimizer"], loss); });
    mlir::OwningOpRef<mlir::ModuleOp> module = graph.finish();
    if (file["weights"] && file["optimizer"])
      about("weights", [&] { loadOptimizerState(*module, weightsPath()); });
    if (file["weights"])
      about("weights", [&] { loadStateKeys(*module, weightsPath()); });
    return module;
  }

private:
  void readDims(const std::map<std::string, int64_t> &given) {
    std::vector<std::string> names;
    for (const auto &[name, size] : file["dims"].members())
      about("dims", [&] {
        int64_t own = size.integer();
        auto other = given.find(names.emplace_back(name));
        graph.dim(name, other == given.end() ? own : other->second);
      });
    for (const auto &[name, size] : given)
      if (!llvm::is_contained(names, name))
        fail("--dim: the graph has no dim '{0}'{1}", name, suggestion(name, names));
  }

  void readState(StringRef name, const Field &spec, bool isParameter) {
    StringRef kind = isParameter ? "parameter" : "buffer";
    graph.within(name, kind, [&] {
      spec.allowKeys(namesOf(keys::state));
      Tensor start = prim::full(readShape(spec), 0, readDType(spec));
      if (spec["value"] && spec["init"])
        fail("give a 'value' or an 'init', not both");
      if (spec["value"])
        start = readValue(spec["value"], start);
      else if (spec["init"])
        start = readInit(spec["init"], start);
      else
        unset.emplace_back(name, kind);

      bool trained = spec["requires_grad"] ? spec["requires_grad"].flag() : isParameter;
      if (isParameter)
        graph.parameter(name, start, trained);
      else if (trained)
        fail("a buffer is not trained; move it to 'parameters'");
      else
        graph.buffer(name, start);
    });
  }

  void readNode(size_t place) {
    const Field &node = nodes[place];
    std::vector<StringRef> names;
    StringRef op;
    about(node.label, [&] {
      node.allowKeys(namesOf(keys::node));
      for (const Field &name : node["name"].oneOrMore())
        names.push_back(name.text());
      if (names.empty() || names[0].empty())
        node["name"].reject("a name, or a list of names");
      op = node["op"].text();
    });
    graph.within(names[0], op, [&] {
      try {
        buildNode(node, names, op);
      } catch (const UserError &error) {
        NodeOrder(nodes).explain(place, error.what());
        throw;
      }
      countOps();
    });
  }

  void buildNode(const Field &node, ArrayRef<StringRef> names, StringRef op) {
    Arguments arguments = keywordsOf(node["kwargs"], {});
    arguments.positional = node["args"].items();
    size_t statesBefore = graph.states().size();
    TensorList results = invoke(ops, op, arguments).tensors;
    while (results.size() > names.size() && !results.back())
      results.pop_back();
    if (results.size() != names.size())
      fail("'name' must list one name for each result; there are {0}, but it has {1}", results.size(), names.size());
    for (auto [name, result] : llvm::zip_equal(names, results))
      if (result)
        graph.define(name, result);
    adjustState(node, statesBefore);
  }

  /// One short node, such as an LSTM of many layers, can stand for very many ops.
  void countOps() {
    constexpr int64_t maxOps = 10 * maxNodes;
    mlir::Block &body = *Scope::current().builder.getInsertionBlock();
    builtOps += std::distance(lastCounted ? std::next(lastCounted->getIterator()) : body.begin(), body.end());
    lastCounted = &body.back();
    if (builtOps > maxOps)
      fail("with this node, the graph is past the limit of {0} primitive ops", maxOps);
  }

  /// Applies a node's `init` and `requires_grad` to the state that it has declared.
  void adjustState(const Field &node, size_t statesBefore) {
    std::vector<Model::State> own = graph.states().drop_front(statesBefore);
    if (own.empty() && (node["init"] || node["requires_grad"]))
      fail("'init' and 'requires_grad' are for modules with state, and this node has none");
    auto members = llvm::map_to_vector(own, [&](auto &state) { return state.name.substr(graph.qualified("").size()); });
    if (node["init"])
      about("init", [&] { node["init"].allowKeys(members); });
    for (const auto &[member, init] : node["init"].members())
      graph.restart(graph.qualified(member), [&](Tensor zeros) { return readInit(init, zeros); });
    if (node["requires_grad"] && !node["requires_grad"].flag())
      for (const Model::State &state : own)
        if (state.role == abi::Role::parameter)
          graph.freeze(state.name);
  }

  std::string weightsPath() const {
    StringRef given = file["weights"].text();
    llvm::SmallString<128> full(llvm::sys::path::is_absolute(given) ? "" : llvm::sys::path::parent_path(path));
    llvm::sys::path::append(full, given);
    return std::string(full);
  }

  void readWeights() {
    llvm::StringSet<> loaded;
    if (file["weights"]) {
      std::string weights = weightsPath();
      about("weights", [&] { loaded = loadWeights(graph, weights); });
    }
    for (auto [name, kind] : unset)
      if (!loaded.contains(name))
        fail("the {0} '{1}' needs a 'value', an 'init', or an entry in the 'weights' file", kind, name);
  }

  void readResults() {
    for (const Field &name : file["outputs"].oneOrMore())
      about("outputs", [&] { graph.output(name.text()); });
    for (const auto &[buffer, value] : file["updates"].members())
      about("updates", [&] { graph.update(graph.value(buffer), graph.value(value.text())); });
    if (file["loss"])
      about("loss", [&] { graph.loss(loss = graph.value(file["loss"].text())); });
    for (const Field &name : file["wrt"].oneOrMore())
      about("wrt", [&] { graph.wrt(graph.value(name.text())); });
  }

  Graph &graph;
  const Field &file;
  StringRef path;
  std::vector<Field> nodes;
  Tensor loss;
  mlir::Operation *lastCounted = nullptr;
  int64_t builtOps = 0;
  /// The name and kind of the state that only the weights file can give.
  std::vector<std::pair<StringRef, StringRef>> unset;
};

bool isParameter(const Model::State &state) { return state.role <= abi::Role::frozen; }

/// The name of a module stands for all its parameters.
std::vector<Tensor> readGroup(const Graph &graph, const Field &params) {
  std::vector<Tensor> parameters;
  for (const Field &item : params.oneOrMore()) {
    size_t before = parameters.size();
    for (const Model::State &state : graph.states())
      if (isParameter(state) && StringRef(state.name).starts_with(item.text().str() + "."))
        parameters.push_back(state.read);
    if (parameters.size() == before)
      parameters.push_back(graph.value(item.text()));
  }
  if (parameters.empty())
    params.reject("a list of parameters or modules");
  return parameters;
}

std::vector<std::string> readTrained(const Graph &graph, const Field &names) {
  std::vector<std::string> trained;
  ArrayRef<Model::State> states = graph.states();
  for (const Field &item : names.oneOrMore()) {
    const Model::State *state = std::ranges::find(states, item.text(), &Model::State::name);
    if (state == states.end() || state->role != abi::Role::parameter)
      item.reject("a trained parameter");
    trained.push_back(state->name);
  }
  return trained;
}

/// `loss`, with a gradient of zero for `parameter` added to its own. That costs nothing once it is differentiated.
Tensor dependingOn(Tensor loss, Tensor parameter) {
  return surrogate(loss, loss + convert(sum(floor(parameter)), loss.dtype()));
}

/// `optimizer`, under `schedule` if there is one, and passing over the `skipped` parameters.
Optimizer adapted(Optimizer optimizer, const Schedule &schedule, const std::vector<std::string> &skipped) {
  optimizer.rule = [=, rule = optimizer.rule](Step step) {
    if (llvm::is_contained(skipped, step.name))
      return step.parameter;
    if (schedule)
      step.learningRate = schedule(step.learningRate, step.number - 1);
    return rule(step);
  };
  return optimizer;
}

} // namespace

std::string defaultName(StringRef path) {
  std::string name = llvm::sys::path::stem(path).str();
  std::ranges::replace_if(name, std::not_fn(llvm::isAlnum), '_');
  return name.empty() || !llvm::isAlpha(name[0]) ? "model_" + name : name;
}

Arguments keywordsOf(const Field &object, ArrayRef<std::string> others) {
  Arguments arguments{.otherKeys = others};
  for (const auto &[key, field] : object.members())
    if (!llvm::is_contained(others, key))
      arguments.keywords[key] = field;
  return arguments;
}

Schedule readSchedule(const Field &spec) {
  std::vector<Schedule> all;
  for (const Field &one : spec.oneOrMore())
    about("schedule",
          [&] { all.push_back(invoke(schedules, one["name"].text(), keywordsOf(one, {"name"})).schedule); });
  if (all.empty())
    return {};
  return [all](Tensor rates, Tensor done) {
    for (const Schedule &schedule : all)
      rates = schedule(rates, done);
    return rates;
  };
}

void readOptimizer(Graph &graph, const Field &spec, Tensor loss) {
  std::vector<std::string> skipped = readTrained(graph, spec["never_step"]);
  for (const std::string &parameter : readTrained(graph, spec["always_step"])) {
    if (!loss)
      fail("'always_step' needs a graph file with a 'loss'");
    graph.loss(loss = dependingOn(loss, graph.value(parameter)));
  }

  StringRef name = spec["name"].text();
  Arguments shared = keywordsOf(spec, namesOf(keys::optimizer));
  Optimizer rest = invoke(optimizers, name, shared).optimizer;
  // Unless a group has one of its own, one schedule gives all the rates at once.
  std::vector<Field> groups = spec["param_groups"].items();
  Schedule schedule = readSchedule(spec["schedule"]);
  if (schedule && llvm::none_of(groups, [](const Field &group) { return group.isObject() && group["schedule"]; }))
    graph.schedule(std::exchange(schedule, {}));
  size_t grouped = 0;
  for (const Field &group : groups)
    about(group.label, [&] {
      Arguments arguments = shared;
      for (const auto &[key, field] : keywordsOf(group, {"params", "schedule"}).keywords)
        arguments.keywords[key] = field;
      std::vector<Tensor> parameters = readGroup(graph, group["params"]);
      Optimizer own = invoke(optimizers, name, arguments).optimizer;
      graph.optimizer(adapted(own, group["schedule"] ? readSchedule(group["schedule"]) : schedule, skipped),
                      parameters);
      grouped += parameters.size();
    });
  if (grouped == 0 || grouped < llvm::count_if(graph.states(), isParameter))
    graph.optimizer(adapted(rest, schedule, skipped));

  if (Field clip = spec["clip_grad_norm"]; clip.isObject()) {
    clip.allowKeys({"max_norm", "norm_type"});
    graph.clipGradNorm(clip["max_norm"].number(), clip["norm_type"] ? clip["norm_type"].number() : 2);
  } else if (clip) {
    graph.clipGradNorm(clip.number());
  }
}

mlir::OwningOpRef<mlir::ModuleOp> readGraphFile(mlir::MLIRContext &context, StringRef path,
                                                const std::map<std::string, int64_t> &dims) {
  mlir::OpBuilder builder(&context);
  Scope scope(builder, nodeLocation(&context, path, "", ""));
  Json json = readJson(path);
  Field file(json, "a graph file");
  if (file["version"] && json["version"] != 1)
    file["version"].reject("1");
  file.allowKeys(namesOf(keys::graph));
  Graph graph(context, file["name"] ? file["name"].text().str() : defaultName(path), path);
  return Reader(graph, file, path).read(dims);
}

} // namespace gradc
