// Cuts each entry point from the model's one body: the ops that its results need, with its mode chosen.
#include "ir/builder/model.h"
#include "ir/graph/entries.h"
#include "ir/graph/mapped_elements.h"
#include "ir/graph/names.h"
#include "ir/graph/primitives.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace gradc {
namespace {

using Named = Model::Named;
using State = Model::State;

class Cut {
public:
  Cut(const Model &model, const Preset &preset, std::vector<Named> inputs)
      : model(model), preset(preset), inputs(std::move(inputs)) {
    for (const Named &input : this->inputs)
      given.insert(input.value.value());
  }

  /// `by` must be defined before all that uses `value`.
  void replace(Tensor value, Tensor by) {
    if (value.value() != by.value())
      replacements[value.value()] = by.value();
  }

  void yield(ArrayRef<Named> values) {
    for (const Named &output : values)
      need(outputs.emplace_back(output).value);
  }

  void write(const State &state, Tensor value) { need(writes.emplace_back(state.name, value).value); }

  /// Writes `value` unless it is what `state` holds anyway.
  void update(const State &state, Tensor value) {
    if (resolve(value.value()) != state.read.value())
      write(state, value);
  }

  bool empty() const { return outputs.empty() && writes.empty(); }
  bool needs(Tensor value) const { return needed.contains(value.value()); }

  void dropUnusedInputs() {
    llvm::erase_if(inputs, [&](const Named &input) { return !needs(input.value); });
  }

  void emit(OpBuilder &builder, Location location) const {
    auto namesOf = [&](ArrayRef<Named> values) {
      return llvm::map_to_vector(values, [](const Named &v) { return StringRef(v.name); });
    };
    EntryOp entry = preset.create(builder, location, namesOf(inputs), namesOf(outputs));
    OpBuilder::InsertionGuard guard(builder);
    Block *block = builder.createBlock(&entry.getRegion());
    IRMapping copies;
    for (const Named &input : inputs)
      copies.map(input.value.value(), block->addArgument(input.value.type(), input.value.value().getLoc()));
    auto copyOf = [&](Tensor value) { return copies.lookup(resolve(value.value())); };

    for (Operation &op : const_cast<Block &>(model.body)) {
      if (!kept.contains(&op))
        continue;
      for (Value operand : op.getOperands())
        copies.map(operand, copyOf(operand));
      if (auto mapped = dyn_cast<MappedOp>(op))
        copies.map(mapped.getResult(),
                   ConstantOp::create(builder, op.getLoc(), inMemory(mapped.getValue())).getResult());
      else
        builder.clone(op, copies);
    }
    for (const Named &write : writes)
      WriteOp::create(builder, write.value.value().getLoc(), copyOf(write.value), write.name);
    YieldOp::create(builder, location, llvm::map_to_vector(outputs, [&](const Named &v) { return copyOf(v.value); }));
    for (const Named &named : model.values)
      if (Value copy = copies.lookupOrNull(resolve(named.value.value())); copy && !outputs.empty())
        addName(copy, named.name);
  }

private:
  Value resolve(Value value) const {
    while (true) {
      if (Value replacement = replacements.lookup(value))
        value = replacement;
      else if (auto mode = value.getDefiningOp<ModeOp>())
        value = preset.training ? mode.getTraining() : mode.getEvaluating();
      else
        return value;
    }
  }

  void need(Tensor root) {
    SmallVector<Value> pending{root.value()};
    while (!pending.empty()) {
      Value value = resolve(pending.pop_back_val());
      needed.insert(value);
      Operation *op = value.getDefiningOp();
      if (op && !given.contains(value) && kept.insert(op).second)
        llvm::append_range(pending, op->getOperands());
    }
  }

  const Model &model;
  const Preset &preset;
  std::vector<Named> inputs, outputs, writes;
  DenseMap<Value, Value> replacements;
  DenseSet<Value> given, needed;
  DenseSet<Operation *> kept;
};

class Cutter {
public:
  Cutter(const Model &model, Location location) : model(model), location(location), builder(location.getContext()) {}

  OwningOpRef<ModuleOp> run() {
    OwningOpRef<ModuleOp> module = ModuleOp::create(location, model.name);
    builder.setInsertionPointToEnd(module->getBody());
    forward();
    if (!model.gradients.empty())
      gradients();
    if (!model.optimizerInputs.empty())
      apply();
    if (!model.optimizerInputs.empty() && model.loss.value) {
      trainStep();
      validate();
    }
    if (module->getBody()->empty())
      fail("the graph computes nothing: it needs outputs, or a loss and parameters");
    initialize();
    builder.setInsertionPointToStart(module->getBody());
    declare();
    setNamesInOrder(*module, llvm::map_to_vector(model.values, [](const Named &v) { return StringRef(v.name); }));
    return module;
  }

private:
  void forward() {
    Cut cut(model, presets::forward, model.inputs);
    cut.yield(model.outputs);
    for (const State &state : model.states)
      cut.update(state, state.afterModel);
    cut.dropUnusedInputs();
    if (!cut.empty())
      emitCall(cut);
  }

  void gradients() {
    Cut cut(model, presets::gradients, model.inputs);
    cut.yield(model.loss);
    cut.yield(model.gradients);
    for (const State &state : model.states)
      cut.update(state, state.afterModel);
    emitCall(cut);
  }

  void apply() {
    Cut cut(model, presets::apply, model.optimizerInputs);
    // What the model does to a parameter, `gradients` has done already.
    for (const State &state : model.states)
      if (state.role == abi::Role::parameter)
        cut.replace(state.afterModel, state.read);
    for (const State &state : model.states)
      if (state.afterStep.value() != state.afterModel.value())
        cut.update(state, state.afterStep);
    emitCall(cut);
  }

  void trainStep() {
    Cut cut(model, presets::trainStep, model.inputs);
    cut.yield(model.loss);
    for (const State &state : model.states)
      cut.update(state, state.afterStep);
    emitCall(cut);
  }

  /// The scores of one batch. passes/training/validation.cpp makes them those of all the rows.
  void validate() {
    Cut cut(model, presets::validate, model.inputs);
    cut.yield(Named{"loss", model.loss.value});
    auto accuracy = llvm::find_if(model.accuracies, [&](const Model::Accuracy &one) { return cut.needs(one.losses); });
    if (accuracy != model.accuracies.end())
      cut.yield({{"correct", accuracy->correct}, {"judged", accuracy->judged}});
    // Only the buffers that later batches' scores depend on go from batch to batch.
    DenseSet<const State *> carried;
    for (size_t known = -1; std::exchange(known, carried.size()) != carried.size();)
      for (const State &state : model.states)
        if (state.role == abi::Role::buffer && cut.needs(state.read) && carried.insert(&state).second)
          cut.update(state, state.afterModel);
    emitCall(cut);
  }

  void initialize() {
    Cut cut(model, presets::initialize, {});
    for (const State &state : model.states)
      if (state.name != abi::seedState)
        cut.replace(state.read, state.start);
    for (const State &state : model.states) {
      if (!knownElements(state.start))
        cut.write(state, state.start);
      for (const Named &input : model.inputs)
        if (cut.needs(input.value))
          fail("the start of '{0}' depends on the input '{1}'", state.name, input.name);
    }
    if (!cut.empty())
      emit(cut);
  }

  /// The counter of calls advances only in an entry point that draws.
  void emitCall(Cut &cut) {
    const State &calls = *std::ranges::find(model.states, randomCallsState, &State::name);
    if (cut.needs(calls.read))
      cut.write(calls, model.nextRandomCall);
    emit(cut);
  }

  void emit(const Cut &cut) {
    for (const State &state : model.states)
      if (cut.needs(state.read))
        used.insert(&state);
    cut.emit(builder, location);
  }

  void declare() {
    for (const auto &[name, size] : model.dims)
      DimOp::create(builder, location, name, size);
    for (const Named &input : model.inputs)
      InputOp::create(builder, input.value.value().getLoc(), input.name, input.value.type());
    for (const State &state : model.states) {
      if (state.role == abi::Role::random && !used.contains(&state))
        continue;
      bool allZeroBits = state.start.splat() == 0.0 && !std::signbit(*state.start.splat());
      StateOp::create(builder, state.read.value().getLoc(), state.name, static_cast<Role>(state.role),
                      state.read.type(), allZeroBits ? nullptr : knownElements(state.start),
                      state.like.empty() ? nullptr : FlatSymbolRefAttr::get(builder.getContext(), state.like));
    }
  }

  const Model &model;
  Location location;
  OpBuilder builder;
  DenseSet<const State *> used;
};

} // namespace

OwningOpRef<ModuleOp> cutEntries(const Model &model, Location location) { return Cutter(model, location).run(); }

DenseSet<Value> reachedByGradient(Tensor loss) {
  DenseSet<Value> reached;
  SmallVector<Value> pending{loss.value()};
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    Operation *op = value.getDefiningOp();
    if (!isFloat(dtypeOf(value.getType())) || !reached.insert(value).second || !op)
      continue;
    llvm::TypeSwitch<Operation *>(op)
        .Case([](DetachOp) {})
        .Case([&](ModeOp mode) { pending.push_back(mode.getTraining()); })
        .Case([&](SurrogateOp surrogate) { pending.push_back(surrogate.getProxy()); })
        .Case([&](GradOp grad) { pending.append({grad.getOutput(), grad.getSeed()}); })
        .Case([&](JacobianOp jacobian) { pending.push_back(jacobian.getOutput()); })
        .Default([&](Operation *) { llvm::append_range(pending, op->getOperands()); });
  }
  return reached;
}

} // namespace gradc
