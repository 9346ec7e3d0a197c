#include "ir/builder/graph.h"

#include "ir/builder/spelling.h"
#include "ir/graph/origin.h"
#include "ir/graph/primitives.h"

#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace gradc {

static thread_local Graph *innermostGraph = nullptr;

static void checkName(StringRef name) {
  if (name.empty() || llvm::any_of(name, [](unsigned char c) { return c < ' '; }))
    fail("a name must not be empty or hold control characters");
}

static void checkGiven(Tensor value, StringRef what) {
  if (!value)
    fail("{0} needs a tensor", what);
}

/// A bijection of int64 scalars that spreads each bit over all of them.
static Tensor scramble(Tensor key) {
  auto fold = [](Tensor x) {
    return prim::apply<XorOp>(x, prim::apply<AndOp>(prim::apply<ShiftRightOp>(x, Tensor(32)), Tensor(0xffffffff)));
  };
  for (uint64_t odd : {0xbf58476d1ce4e5b9, 0x94d049bb133111eb})
    key = prim::apply<MulOp>(fold(key), Tensor(odd));
  return fold(key);
}

Graph::Graph(MLIRContext &context, StringRef name, StringRef file)
    : file(file.empty() ? name : file), builder(&context), scope(builder, nodeLocation(&context, this->file, "", "")),
      outer(innermostGraph, this) {
  context.loadDialect<GraphDialect>();
  // The symbols leave out letters beyond ASCII.
  if (name.empty() || llvm::isDigit(name[0]) ||
      !llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_' || !llvm::isASCII(c); }))
    fail("the graph's name starts its C symbols, so it must be a C identifier, which '{0}' is not", name);
  model.name = name;
  builder.setInsertionPointToEnd(&model.body);

  Tensor seed = state(abi::seedState, abi::Role::random, 0), calls = state(randomCallsState, abi::Role::random, 0);
  model.nextRandomCall = prim::apply<AddOp>(calls, Tensor(1));
  keyOfCall = scramble(prim::apply<AddOp>(scramble(seed), calls));
}

Graph &Graph::current() {
  if (!innermostGraph)
    throw UserError("error: this op needs a graph, and none is being built");
  return *innermostGraph;
}

int64_t Graph::dim(StringRef name, int64_t size) {
  checkName(name);
  if (llvm::is_contained(llvm::make_first_range(model.dims), name))
    fail("the dim '{0}' is defined twice", name);
  if (size < 0 || size > maxElements)
    fail("the dim '{0}' must be from 0 to 2^40, but is {1}", name, size);
  return model.dims.emplace_back(name, size).second;
}

Tensor Graph::input(StringRef name, Dims shape, DType dtype) {
  Tensor value =
      model.body.addArgument(prim::tensorType(shape, dtype), nodeLocation(builder.getContext(), file, name, ""));
  model.inputs.push_back({name.str(), define(name, value)});
  return value;
}

Tensor Graph::parameter(StringRef name, Tensor start, bool trained) {
  if (trained && start && !isFloat(start.dtype()))
    fail("the parameter '{0}' is {1}, and only floats can be trained; freeze it or make it a buffer", name, start);
  return define(name, state(name, trained ? abi::Role::parameter : abi::Role::frozen, start));
}

Tensor Graph::buffer(StringRef name, Tensor start) { return define(name, state(name, abi::Role::buffer, start)); }

Tensor Graph::state(StringRef name, abi::Role role, Tensor start, StringRef like) {
  checkGiven(start, "the start of '" + name.str() + "'");
  if (!stateIndices.try_emplace(name, model.states.size()).second)
    fail("the name '{0}' is defined twice", name);
  Tensor read = build<ReadOp>(start.type(), name);
  model.states.push_back({name.str(), role, like.str(), latest(start), read});
  return read;
}

void Graph::restart(StringRef name, function_ref<Tensor(Tensor)> start) {
  Model::State *state = stateOf(value(name));
  if (!state)
    fail("only state has a start, but {0} and no state", describe(value(name)));
  // Other starts may be computed from this one, so it must come before them.
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(state->read.value().getDefiningOp());
  Tensor read = state->read, given = start(prim::full(read.shape(), 0, read.dtype()));
  if (!given || given.type() != read.type())
    fail("a start must have the type of its state, and {0}", describe(read));
  stateOf(read)->start = given;
}

void Graph::freeze(StringRef name) {
  Model::State *state = stateOf(value(name));
  if (!state || state->role > abi::Role::frozen)
    fail("only a parameter can be frozen, but {0} and no parameter", describe(value(name)));
  state->role = abi::Role::frozen;
}

Model::State *Graph::stateOf(Tensor value) {
  auto read = value ? value.value().getDefiningOp<ReadOp>() : nullptr;
  return read ? &model.states[stateIndices.at(read.getState())] : nullptr;
}

Tensor Graph::node(StringRef name, function_ref<Tensor()> body) {
  return within(name, "", [&] { return define(name, body()); });
}

Tensor Graph::define(StringRef name, Tensor value) {
  checkName(name);
  checkGiven(value, "the name '" + name.str() + "'");
  if (!values.try_emplace(name, Definition{value, writes.size()}).second)
    fail("the name '{0}' is defined twice", name);
  names.try_emplace(value.value(), name);
  label(name, value);
  return value;
}

Tensor Graph::find(StringRef name) const {
  auto [found, writesBefore] = values.lookup(name);
  if (!found)
    return {};
  if (auto last = lastWrites.find(memoryOf(found.value())); last != lastWrites.end() && last->second >= writesBefore)
    if (const Write &write = writes[last->second]; latest(found).value() != latest(write.result).value())
      fail("'{0}' shares memory with what node '{1}' overwrote in place; make that op not in place", name, write.node);
  // Ops may look into a constant as they are built, so they must not get one that has been overwritten.
  return found.value().getDefiningOp<ConstantOp>() ? latest(found) : found;
}

Tensor Graph::value(StringRef name) const {
  if (Tensor found = find(name))
    return found;
  fail("there is no value '{0}'{1}", name, suggestion(name, valueNames()));
}

std::vector<std::string> Graph::valueNames() const {
  std::vector<std::string> all(values.keys().begin(), values.keys().end());
  llvm::sort(all);
  return all;
}

std::string Graph::describe(Tensor value) const {
  auto name = names.find(value.value());
  return (name == names.end() ? "it" : "'" + name->second + "'") + " is " + value.str();
}

std::string Graph::qualified(StringRef member) const {
  if (currentNode.empty())
    fail("a layer names its state after its node, so it must be built inside Graph::node");
  return currentNode + "." + member.str();
}

Tensor Graph::randomKey() {
  auto draw = static_cast<int64_t>(llvm::xxh3_64bits(currentNode + '\0' + std::to_string(draws[currentNode]++)));
  return scramble(prim::apply<XorOp>(keyOfCall, Tensor(draw)));
}

void Graph::output(StringRef name, Tensor value) {
  checkName(name);
  if (llvm::any_of(model.outputs, [&](const Model::Named &output) { return output.name == name; }))
    fail("'{0}' is an output twice", name);
  model.outputs.push_back({name.str(), value ? value : this->value(name)});
}

void Graph::update(Tensor buffer, Tensor value) {
  checkGiven(buffer, "an update");
  checkGiven(value, "an update");
  Model::State *state = stateOf(buffer);
  if (!state || state->role != abi::Role::buffer)
    fail("only a buffer can be updated, but {0} and no buffer", describe(buffer));
  if (buffer.type() != value.type())
    fail("an update must have its buffer's type, but {0} and {1}", describe(buffer), describe(value));
  state->afterModel = value;
}

void Graph::loss(Tensor value) {
  checkGiven(value, "the loss");
  if (!isFloat(value.dtype()) || value.numel() != 1)
    fail("the loss must be a float scalar, but {0}", describe(value));
  model.loss = {names.lookup_or(value.value(), model.loss.value ? model.loss.name : "loss"), value};
}

void Graph::wrt(Tensor value) {
  checkGiven(value, "wrt");
  if (!isFloat(value.dtype()) || !names.contains(value.value()))
    fail("wrt needs a float value with a name, but {0}", describe(value));
  const std::string &name = names.at(value.value());
  if (llvm::any_of(differentiated, [&](const Model::Named &other) { return other.name == name; }))
    fail("wrt names '{0}' twice", name);
  differentiated.push_back({name, value});
}

void Graph::optimizer(Optimizer optimizer, ArrayRef<Tensor> parameters) {
  if (parameters.empty() && llvm::any_of(plan.groups, [](auto &group) { return group.parameters.empty(); }))
    fail("only one parameter group can take the parameters that no other has");
  plan.groups.push_back({std::move(optimizer)});
  for (Tensor parameter : parameters) {
    checkGiven(parameter, "a parameter group");
    Model::State *state = stateOf(parameter);
    if (!state || state->role > abi::Role::frozen)
      fail("a group holds parameters, but {0} and no parameter", describe(parameter));
    if (llvm::any_of(plan.groups, [&](auto &group) { return llvm::is_contained(group.parameters, state->name); }))
      fail("the parameter '{0}' is in a group already", state->name);
    plan.groups.back().parameters.push_back(state->name);
  }
}

void Graph::schedule(Schedule schedule) { plan.schedules.push_back(std::move(schedule)); }

void Graph::clipGradNorm(double maxNorm, double normType) {
  if (!(maxNorm > 0) || !(normType > 0))
    fail("clipping needs a positive max_norm and norm_type, but they are {0} and {1}", maxNorm, normType);
  plan.clipping = {maxNorm, normType};
}

Tensor Graph::latest(Tensor value) const {
  while (Value next = assignments.lookup(value.value()))
    value = next;
  return value;
}

void Graph::applyAssignments() {
  for (Operation &op :
       llvm::make_range(lastApplied ? std::next(lastApplied->getIterator()) : model.body.begin(), model.body.end())) {
    for (OpOperand &operand : op.getOpOperands())
      operand.set(latest(operand.get()).value());
    lastApplied = &op;
  }
}

void Graph::assign(Tensor old, Tensor now) {
  if (old.type() != now.type())
    fail("cannot write {0} in place: {1}", now, describe(old));
  if (onlyInTraining)
    now = mode(now, old);
  applyAssignments();
  if (Value from = latest(old).value(), to = latest(now).value(); from != to)
    assignments[from] = to;
}

Value Graph::memoryOf(Value value) const {
  while (!homes.contains(value) && isa_and_present<View, DetachOp>(value.getDefiningOp()) &&
         !value.getDefiningOp<PadOp>())
    value = value.getDefiningOp()->getOperand(0);
  return homes.lookup_or(value, value);
}

void Graph::overwrite(Tensor old, Tensor now) {
  if (old.value() == now.value())
    return;
  Value memory = memoryOf(old.value());
  Model::State *state = stateOf(memory);
  bool whole = latest(memory).value() == latest(old).value();
  if (isa<BlockArgument>(memory) || (state && (state->role == abi::Role::parameter || !whole)))
    fail("an input, a trained parameter or a view of state cannot be overwritten in place, and {0}", describe(old));
  assign(old, now);
  homes[now.value()] = memory;
  lastWrites[memory] = writes.size();
  writes.push_back({currentNode, now});
}

Tensor Graph::mode(Tensor training, Tensor evaluating) {
  if (training.type() != evaluating.type())
    fail("the result would be {0} in training, but {1} in evaluation", training, evaluating);
  return prim::apply<ModeOp>(training, evaluating);
}

Tensor Graph::mode(function_ref<Tensor()> training, function_ref<Tensor()> evaluating) {
  Tensor evaluated = evaluating();
  try {
    llvm::SaveAndRestore guard(onlyInTraining, true);
    return mode(training(), evaluated);
  } catch (const UserError &error) {
    trainingError = trainingError.value_or(error);
    return evaluated;
  }
}

void Graph::accuracy(Tensor losses, Tensor correct, Tensor judged) {
  auto count = [](Tensor flags) {
    return prim::reduce(Combiner::add, prim::cast(flags, DType::float64), prim::otherDims(flags.rank(), {}));
  };
  if (losses.value().getParentBlock() != &model.body)
    return;
  if (judged)
    model.accuracies.push_back({losses, count(prim::apply<AndOp>(correct, judged)), count(judged)});
  else
    model.accuracies.push_back({losses, count(correct), prim::full({}, correct.numel(), DType::float64)});
}

void Graph::buildTraining() {
  if (!model.loss.value && !differentiated.empty())
    fail("wrt needs a loss");
  if (plan.groups.empty() && (plan.clipping || !plan.schedules.empty()))
    fail("clipping and schedules need an optimizer");
  std::vector<Model::Named> parameters;
  for (const Model::State &state : model.states)
    if (state.role == abi::Role::parameter)
      parameters.push_back({state.name, latest(state.read)});
  if (parameters.empty() && !plan.groups.empty())
    fail("there is an optimizer, but no parameter to train");

  Tensor loss = model.loss.value = latest(model.loss.value);
  auto gradientsOf = [&](std::vector<Model::Named> wrt) {
    Gradients gradients(llvm::map_range(wrt, [&](const Model::Named &named) { return latest(named.value); }));
    if (loss && !wrt.empty())
      gradients = within(model.loss.name, "",
                         [&] { return prim::grad(loss, prim::full(loss.shape(), 1, loss.dtype()), gradients); });
    // With no loss, each is only a new value for `apply` to take as an input.
    for (auto [named, gradient] : llvm::zip_equal(wrt, gradients))
      named = {named.name + ".grad", loss ? gradient : prim::cast(gradient, gradient.dtype())};
    return wrt;
  };
  if (loss)
    model.gradients = gradientsOf(differentiated.empty() ? parameters : differentiated);
  if (trainingError && loss)
    throw UserError(*trainingError);
  if (plan.groups.empty())
    return;

  model.optimizerInputs = gradientsOf(parameters);
  DenseSet<Value> reached = loss ? reachedByGradient(loss) : DenseSet<Value>();
  std::vector<TrainingPlan::Trained> trained;
  for (auto [parameter, gradient] : llvm::zip_equal(parameters, model.optimizerInputs))
    if (!loss || reached.contains(parameter.value.value()))
      trained.push_back({parameter.name, parameter.value, gradient.value});
  if (trained.empty())
    fail("the loss '{0}' depends on no trained parameter", model.loss.name);
  within("optimizer", "", [&] {
    scope.location = inPhase(Phase::update, scope.location);
    plan.update(trained);
  });
}

OwningOpRef<ModuleOp> Graph::finish() {
  if (std::exchange(finished, true))
    fail("the graph is finished already");
  applyAssignments();
  for (Model::Named &output : model.outputs)
    output.value = latest(output.value);
  for (Model::State &state : model.states)
    state.afterModel = latest(state.afterModel ? state.afterModel : state.read);
  buildTraining();
  applyAssignments();
  for (Model::State &state : model.states) {
    state.afterModel = state.afterModel ? state.afterModel : state.read;
    bool stepped = state.role == abi::Role::parameter || state.role == abi::Role::optimizer;
    state.afterStep = stepped ? latest(state.read) : state.afterModel;
  }
  OwningOpRef<ModuleOp> module = cutEntries(model, scope.location);
  if (failed(verify(*module)))
    throw std::logic_error("the op library built an invalid graph");
  return module;
}

} // namespace gradc
