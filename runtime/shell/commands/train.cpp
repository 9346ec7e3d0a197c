#include "runtime/shell/batches.h"
#include "runtime/shell/commands/commands.h"
#include "runtime/shell/formats/scalar.h"
#include "runtime/shell/progress.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <csignal>

namespace gradc::shell {
namespace {

std::atomic<bool> stopRequested;

struct Outcome {
  int64_t steps = 0;
  double seconds = 0;
  /// The mean over the last epoch, or over as much of it as was done.
  std::optional<double> loss;
  /// That of each finished epoch. Only --json needs them.
  std::vector<double> losses;
};

/// Makes `position` that of this run, and checks that an unfinished epoch can go on.
void plan(Position &position, const Batches &batches, const Options &options) {
  bool shuffle = position.shuffle && options.shuffle;
  if (position.step > 0 && (position.rows != batches.rows() || position.batchSize != batches.batchSize() ||
                            position.shuffle != shuffle || position.step >= batches.steps()))
    throw Error(*options.resume + ": the run stopped inside an epoch over " +
                counted(position.rows, position.shuffle ? "shuffled row" : "row") + " in batches of " +
                std::to_string(position.batchSize) + ", and needs the same to go on");
  position.shuffle = shuffle;
  position.rows = batches.rows();
  position.batchSize = batches.batchSize();
  position.plannedEpochs = options.epochs.value_or(std::max(position.plannedEpochs - 1, position.epoch) + 1);
  if (options.resume && position.epoch >= position.plannedEpochs)
    report(*options.resume + " has " + counted(position.epoch, "epoch") + " already, and --epochs counts those too\n");
}

[[noreturn]] void refuseDivergence(const std::string &what) {
  throw Error(what + ", so training stopped and saved nothing; look for NaN in the data, or try a lower --lr");
}

Outcome runEpochs(Call &call, Batches &batches, Position &position, const Options &options) {
  Outcome outcome;
  Stopwatch stopwatch;
  Array lossOutput = call.outputs()[0].array;
  int64_t steps = batches.steps();
  Progress progress(position, steps);
  auto place = [&] {
    return "epoch " + std::to_string(position.epoch + 1) + ", step " + std::to_string(position.step + 1);
  };
  auto attempt = [&](auto action) {
    try {
      action();
    } catch (const Error &error) {
      throw Error(error.what() + (" (in " + place() + ")"));
    }
  };
  auto feed = [&](int64_t step) {
    batches.feed(step);
    call.upload();
  };

  while (position.epoch < position.plannedEpochs && !stopRequested) {
    if (position.shuffle)
      batches.shuffle(position.seed, position.epoch);
    feed(position.step);
    do {
      attempt([&] { call.start(); });
      if (position.step + 1 < steps)
        feed(position.step + 1);
      attempt([&] { call.finish(); });
      double loss = formats::loadDouble(lossOutput, 0);
      if (!std::isfinite(loss))
        refuseDivergence(format("the loss is %s in %s", std::isnan(loss) ? "nan" : "infinite", place().c_str()));
      position.lossSum += loss;
      ++position.step;
      ++outcome.steps;
      progress.afterStep();
    } while (position.step < steps && !stopRequested);

    outcome.loss = position.lossSum / position.step;
    if (position.step == steps) {
      ++position.epoch;
      position.step = 0;
      position.lossSum = 0;
      progress.afterEpoch(*outcome.loss);
      if (options.json)
        outcome.losses.push_back(*outcome.loss);
    }
  }
  outcome.seconds = stopwatch.seconds();
  return outcome;
}

/// No loss has been computed from the last update, so it could have gone wrong unseen.
void checkParameters(const Model &model) {
  for (const abi::State &state : program().states) {
    if (state.role != abi::Role::parameter)
      continue;
    Array values = model.get(state.tensor);
    for (int64_t i = 0, count = values.elements(); i < count; ++i)
      if (!std::isfinite(formats::loadDouble(values, i)))
        refuseDivergence(format("the parameter '%s' is not finite", state.tensor.name));
  }
}

std::string asJson(const Outcome &outcome, const Position &position) {
  Strings losses(outcome.losses.size());
  std::ranges::transform(outcome.losses, losses.begin(), jsonNumber);
  return jsonObject({{"epochs", std::to_string(position.epoch)},
                     {"steps", std::to_string(outcome.steps)},
                     {"loss", outcome.loss ? jsonNumber(*outcome.loss) : "null"},
                     {"losses", jsonList(losses)},
                     {"seconds", jsonNumber(outcome.seconds)},
                     {"interrupted", position.epoch < position.plannedEpochs ? "true" : "false"}});
}

std::string asText(const Outcome &outcome, const Position &position, const Options &options) {
  std::string text = outcome.loss ? format("loss %#.5g after ", *outcome.loss) : "";
  text += counted(position.epoch, "epoch") + " (" + counted(outcome.steps, "step") + " in " +
          durationText(outcome.seconds) + ")";
  if (position.epoch < position.plannedEpochs)
    text += ", interrupted";
  return text + (options.save ? "; saved to " + *options.save : "; not saved, as there is no --save");
}

} // namespace

void train(const Options &options) {
  const abi::Entry &entry = findEntry("train_step");
  std::vector<Input> inputs = readInputs(options.data, entry);
  if (options.save)
    checkSavable(*options.save);

  Model model(options);
  Position position = restore(model, options);
  Call call(model, entry);
  Batches batches(call, inputs);
  plan(position, batches, options);

  for (int signal : {SIGINT, SIGTERM})
    std::signal(signal, [](int) { stopRequested = true; });
  Outcome outcome = runEpochs(call, batches, position, options);
  checkParameters(model);
  if (options.save)
    saveCheckpoint(*options.save, model, position);
  printLine(options.json ? asJson(outcome, position) : asText(outcome, position, options));
}

} // namespace gradc::shell
