#include "runtime/runner/check/cases.h"

#include "runtime/formats/file.h"
#include "runtime/formats/scalar.h"
#include "runtime/runner/batches.h"
#include "runtime/runner/check/comparison.h"
#include "runtime/runner/sizes.h"
#include "runtime/runner/state.h"

#include <algorithm>
#include <cmath>

namespace gradc::runner {
namespace {

/// One value of each step, along a first axis if there are several.
class Stack {
public:
  Stack(const abi::Tensor &tensor, int64_t steps)
      : array{formats::elementOf(tensor.dtype), shapeOf(tensor)}, bytes(tensor.bytes()), steps(steps) {
    if (steps > 1)
      array.shape.insert(array.shape.begin(), steps);
    array.data = buffer = formats::allocate(formats::checkedBytes(array.element, array.shape));
  }

  void put(int64_t step, const std::byte *value) { std::memcpy(buffer.get() + step * bytes, value, bytes); }
  const Array &whole() const { return array; }
  /// Without the axis of steps, if they all had the same value.
  Array compact() const {
    bool same = steps > 1 && std::memcmp(buffer.get(), buffer.get() + bytes, (steps - 1) * bytes) == 0;
    return same ? atStep(array, 0) : array;
  }

private:
  Array array;
  formats::Buffer buffer;
  int64_t bytes, steps;
};

bool isStacked(const Input &input, int64_t steps) {
  const Shape &shape = input.array.shape;
  return steps > 1 && shape.size() == input.tensor->shape.size + 1 && shape[0] == steps;
}

/// `entry` at the sizes that `inputs` have in one step. Data with other rows is left to be cut into batches.
const abi::Entry &fitSteps(const abi::Entry &entry, std::vector<Input> &inputs, int64_t steps) {
  std::vector<Input> first = inputs;
  for (Input &input : first)
    if (isStacked(input, steps))
      input.array = atStep(input.array, 0);
  bool takesAllRows = steps == 1 && entry.rowDim >= 0;
  const abi::Entry &sized = takesAllRows ? fitEntry(entry, first) : fitCompiled(entry, first);
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i].tensor = first[i].tensor;
  return sized;
}

/// Calls an entry point once for each step, and gives what went in and came out. Without DATA, it makes inputs up.
Arrays takeSteps(Model &model, const abi::Entry &general, const Options &options) {
  int64_t steps = options.steps.value_or(1);
  std::vector<Input> inputs, stacked, others;
  if (!options.data.empty())
    inputs = readInputs(options.data, general);
  const abi::Entry &entry = inputs.empty() ? general : fitSteps(general, inputs, steps);
  for (const Input &input : inputs)
    (isStacked(input, steps) ? stacked : others).push_back(input);
  Call call(model, entry);
  if (inputs.empty())
    makeUpInputs(call, entry, options.seed.value_or(0));
  Batches batches(call, others);

  std::map<std::string, Stack> taken, given;
  for (int64_t step = 0; step < steps; ++step) {
    batches.feed(step % batches.steps());
    for (const Input &input : stacked) {
      if (!fits(atStep(input.array, step).shape, shapeOf(*input.tensor)))
        refuseShape(input);
      call.setInput(*input.tensor, atStep(input.array, step));
    }
    call();
    for (const abi::Tensor &tensor : entry.inputs)
      taken.try_emplace(tensor.name, tensor, steps).first->second.put(step, call.input(tensor));
    for (const auto &[name, array] : call.outputs()) {
      const abi::Tensor &tensor = *std::ranges::find(entry.outputs, name, &abi::Tensor::name);
      given.try_emplace(name, tensor, steps).first->second.put(step, array.data.get());
    }
  }
  Arrays tensors;
  for (const auto &[name, stack] : taken)
    tensors[name] = stack.compact();
  for (const auto &[name, stack] : given)
    tensors[name] = stack.whole();
  return tensors;
}

Arrays weightsOf(const Model &model) {
  Arrays weights;
  for (const auto &[name, array] : getState(model, Part::weights))
    weights[name] = array;
  return weights;
}

bool sameBits(const Array &a, const Array &b) { return std::memcmp(a.data.get(), b.data.get(), a.bytes()) == 0; }

bool has(const abi::List<abi::Tensor> &tensors, const std::string &name) {
  return std::ranges::count(tensors, name, &abi::Tensor::name) > 0;
}

/// Like DATA, a file may hold inputs of the graph that `entry` does not need.
bool belongsTo(const abi::Entry &entry, const std::string &name) {
  return has(entry.inputs, name) || has(entry.outputs, name) || has(program().inputs, name);
}

/// One run of a model.
struct Outcome {
  const abi::Entry *entry;
  /// What a golden file would keep of it.
  Golden golden;
  /// The weights as the steps found them.
  Arrays start;
};

/// `stored` holds the weights to start from, unless it is empty or --weights gives others.
Outcome play(const Options &options, const formats::Archive &stored) {
  Outcome outcome{&findEntry(options.entry), {.source = program().compiler, .settings = options}};
  Golden &golden = outcome.golden;
  golden.settings.entry = outcome.entry->name;

  Model model(options);
  if (options.learningRate)
    model.setLearningRate(*options.learningRate);
  bool givenWeights = options.weights || !stored.members.empty();
  if (givenWeights)
    setState(model, Part::weights, options.weights ? formats::openArchive(*options.weights) : stored);
  outcome.start = weightsOf(model);
  if (givenWeights)
    golden.before = outcome.start;

  golden.tensors = takeSteps(model, *outcome.entry, options);
  golden.after = weightsOf(model);
  std::erase_if(golden.after, [&](const auto &each) { return sameBits(each.second, outcome.start.at(each.first)); });
  return outcome;
}

/// The names and dtypes in which `file` differs from the model.
void compareInterface(const Outcome &outcome, const Golden &file, const std::string &path, Verdict &verdict) {
  const abi::Entry &entry = *outcome.entry;
  auto compareDtypes = [&](const std::string &name, const Array &got, const Array &wanted) {
    bool widened = got.element == formats::Element::bfloat16 && formats::hasExtension(path, ".npz");
    if (file.source && wanted.element != (widened ? formats::Element::float32 : got.element))
      verdict.fail(
          format("'%s' is %s, but should be %s", name.c_str(), infoOf(got.element).name, infoOf(wanted.element).name));
  };
  for (const auto &[name, array] : outcome.golden.tensors)
    if (!file.tensors.contains(name))
      verdict.fail(format("%s gives '%s', which the file lacks", entry.name, name.c_str()));
    else if (has(entry.outputs, name))
      compareDtypes(name, array, file.tensors.at(name));
  for (const auto &[name, array] : file.tensors)
    if (!belongsTo(entry, name))
      verdict.fail(format("the file has '%s', which %s neither takes nor gives", name.c_str(), entry.name));
  for (const auto &[name, array] : file.after)
    if (!outcome.start.contains(name))
      verdict.fail("the file has the state '" + name + "', which the model lacks");
    else
      compareDtypes(name, outcome.start.at(name), array);
}

void compareValues(const Outcome &outcome, Golden file, Verdict &verdict) {
  Golden got = outcome.golden;
  std::erase_if(got.tensors, [&](const auto &each) { return !has(outcome.entry->outputs, each.first); });
  // State that one side leaves out has stayed as it was. A plain file may also just say nothing of state.
  for (const auto &[name, start] : outcome.start)
    if (file.after.contains(name) || (got.after.contains(name) && file.source)) {
      got.after.try_emplace(name, start);
      file.after.try_emplace(name, start);
    }
  if (got.tensors.empty() && file.after.empty())
    verdict.fail("the file has no result to compare");
  for (const Difference &difference : compareResults(got, file))
    verdict.fail(difference.message);
}

/// An update replaces only what can be had again.
std::optional<std::string> reasonToKeep(const Golden &file, const abi::Entry &entry) {
  if (file.source && !file.source->starts_with("gradc"))
    return "its values come from " + *file.source;
  if (file.source)
    return std::nullopt;
  for (const auto &[name, array] : file.tensors)
    if (!has(entry.inputs, name) && !has(program().inputs, name))
      return "it is a plain file, which would lose '" + name + "'";
  if (!file.after.empty() || !file.slack.empty())
    return "it is a plain file, which would lose the state or the slack that it states";
  return std::nullopt;
}

void warnOfNan(const Outcome &outcome) {
  for (const auto &[name, array] : outcome.golden.tensors)
    for (int64_t i = 0, count = has(outcome.entry->outputs, name) ? array.elements() : 0; i < count; ++i)
      if (std::isnan(formats::loadDouble(array, i)))
        return report(format("%s: warning: '%s' holds NaN\n", program().name, name.c_str()));
}

} // namespace

void recordCase(const std::string &path, const Options &options) {
  Outcome outcome = play(options, {});
  warnOfNan(outcome);
  writeGolden(path, outcome.golden);
}

Verdict replayCase(const std::string &path, const Options &options) {
  Golden file = readGolden(path);
  Options settings = withSettings(options, file);
  settings.data = {path};
  formats::Archive stored{.path = path};
  for (const auto &[name, array] : file.before)
    stored.members[name] = [&array] { return array; };
  Outcome outcome = play(settings, stored);

  Verdict verdict;
  compareInterface(outcome, file, path, verdict);
  compareValues(outcome, file, verdict);
  if (verdict.status == Verdict::passed || !options.update)
    return verdict;
  if (std::optional<std::string> reason = reasonToKeep(file, *outcome.entry)) {
    verdict.messages.insert(verdict.messages.begin(), "--update leaves it alone, since " + *reason);
    return verdict;
  }
  warnOfNan(outcome);
  for (const auto &[name, array] : file.tensors)
    if (belongsTo(*outcome.entry, name) && !has(outcome.entry->outputs, name))
      outcome.golden.tensors[name] = array;
  writeGolden(path, outcome.golden);
  return {Verdict::updated, verdict.messages};
}

} // namespace gradc::runner
