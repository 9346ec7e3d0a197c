#include "runtime/formats/convert.h"
#include "runtime/formats/literal.h"
#include "runtime/runner/checkpoint_file.h"
#include "runtime/runner/commands/commands.h"
#include "runtime/runner/data.h"
#include "runtime/runner/preview.h"
#include "runtime/runner/sizes.h"
#include "runtime/runner/state.h"

#include <algorithm>

namespace gradc::runner {
namespace {

Strings nonFiniteState(const Model &model) {
  Strings names;
  for (const abi::State &state : program().states)
    if (!isFinite(model.get(state.tensor)))
      names.emplace_back(state.tensor.name);
  return names;
}

/// Whether the optimizer in a checkpoint has taken a step.
bool hasOptimizerState(const std::string &name) {
  constexpr const char *stepName = "optimizer.step";
  std::optional<formats::Archive> rest = formats::archiveAt(CheckpointPaths(name).rest);
  if (!rest || !rest->contains(stepName))
    return false;
  Array steps = rest->read(stepName);
  return std::any_of(steps.data.get(), steps.data.get() + steps.bytes(), [](std::byte b) { return b != std::byte{}; });
}

/// The --save of one call. It refuses state that the call has ruined.
class Saver {
public:
  explicit Saver(const Options &options) : name(*options.save), file(name) {
    // Weights that only `run` has saved are a stream's state, which each call is meant to replace.
    std::optional<Position> saved = positionIn(name);
    bool isStream = saved && saved->epoch == 0 && saved->step == 0 && !hasOptimizerState(name);
    replaces = startsFrom(options, name) && (options.resume || isStream);
    if (replaces)
      file.continueRun();
  }

  /// A buffer may hold infinities on purpose, as a mask does.
  void beforeCall(const Model &model) { nonFiniteBefore = nonFiniteState(model); }

  void save(Model &model, const Position &position, const abi::Entry &entry, Call &call) {
    for (const std::string &state : nonFiniteState(model))
      if (!std::ranges::count(nonFiniteBefore, state))
        refuse("'" + state + "' is not finite after the call");
    bool steps = entry.name == std::string_view("train_step");
    if (steps && !isFinite(call.outputs()[0].array))
      refuse("the loss is not finite");
    Checkpoint checkpoint(model, position);
    if (steps && replaces && !isFinite(lossOfAnotherStep(model, entry, call)))
      refuse("the loss is not finite after the update");
    file.save(checkpoint);
  }

private:
  static Array lossOfAnotherStep(Model &model, const abi::Entry &entry, Call &last) {
    Call call(model, entry);
    for (const abi::Tensor &tensor : entry.inputs)
      std::copy_n(last.input(tensor), tensor.bytes(), call.input(tensor));
    call();
    return call.outputs()[0].array;
  }

  [[noreturn]] void refuse(const std::string &what) const {
    throw Error(what + ", so nothing was saved to " + name +
                "; look for NaN in the data, or compile with --check-nan to find the input or the node at fault");
  }

  std::string name;
  CheckpointFile file;
  bool replaces;
  Strings nonFiniteBefore;
};

void warnOfUntrainedWeights() {
  Strings names = untrainedParameters();
  if (names.empty())
    return;
  std::string others = names.size() > 1 ? " and " + counted(names.size() - 1, "other parameter") : "";
  report(format("%s: warning: the weights were never trained or loaded ('%s'%s); give --weights FILE\n", program().name,
                names[0].c_str(), others.c_str()));
}

} // namespace

void run(const Options &options) {
  guardFiles(options, namesOf(Part::weights));
  std::vector<Input> inputs = readInputs(options.data, findEntry(options.entry));
  const abi::Entry &entry = fitEntry(findEntry(options.entry), inputs);
  std::optional<Saver> saver;
  if (options.save)
    saver.emplace(options);

  Model model(options);
  Position position = restore(model, options);
  Call call(model, entry);
  for (const Input &input : inputs)
    call.setInput(*input.tensor, input.array);
  if (saver)
    saver->beforeCall(model);
  call();
  if (!options.weights && !options.resume)
    warnOfUntrainedWeights();

  std::vector<NamedArray> outputs = call.outputs();
  if (saver)
    saver->save(model, position, entry, call);
  if (options.out)
    formats::writeArchive(*options.out, outputs, {{outputsKey, entry.name}});
  if (options.json) {
    Members members;
    for (const auto &[name, array] : outputs)
      members.emplace_back(name, formats::toLiteral(array));
    printLine(jsonObject(members));
  } else if (!options.out) {
    for (const NamedArray &output : outputs)
      printLine(preview(output));
  }
}

} // namespace gradc::runner
