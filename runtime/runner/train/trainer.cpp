#include "runtime/runner/train/trainer.h"

#include "runtime/formats/convert.h"
#include "runtime/formats/file.h"

#include <csignal>

namespace gradc::runner {
namespace {

constexpr double tickSeconds = 0.01;

[[noreturn]] void refuseDivergence(const std::string &what) {
  throw Error(what + ", so training stopped and did not save these weights; try a lower --lr, or compile with "
                     "--check-nan to find the input or the node at fault");
}

[[noreturn]] void refuseLoss(const char *which, double loss, const std::string &when) {
  refuseDivergence(format("the %s is %s %s", which, std::isnan(loss) ? "nan" : "infinite", when.c_str()));
}

Options withThreads(Options options, const Ranks &ranks) {
  options.threads = options.threads ? options.threads : ranks.fairThreads();
  return options;
}

/// A run of no epochs only validates, and so needs no other data.
const Strings &trainingData(const Options &options) {
  return options.data.empty() && options.epochs == 0 ? options.validation : options.data;
}

} // namespace

Trainer::Trainer(const Options &options, const Ranks &ranks)
    : options(options), inputs(readInputs(trainingData(options), Stepper::entryFor(ranks))),
      model(withThreads(options, ranks)), stepper(model, inputs, ranks), steps(stepper.batches().steps()) {
  if (!options.validation.empty())
    validation.emplace(model, options.validation, inputs, ranks);
  ranks.agreeOn(format("'%s' for %s with %ld bytes of state, %ld rows in batches of %ld, %ld to validate, patience %ld",
                       program().name, program().target, program().stateBytes, stepper.batches().rows(),
                       stepper.batches().batchSize(), validation ? validation->rows() : 0,
                       options.patience.value_or(0)));
  if (ranks.leads()) {
    checkpoints.emplace(options);
    position = restore(model, options);
    plan();
  }
  ranks.startAlike(model, position);
  stepper.batches().setBlockRows(position.blockRows);

  // What is wrong with the validation data should not cost an epoch to find.
  if (validation)
    outcome.validation = *validation->run();
  if (validation && !std::isfinite(outcome.validation.loss))
    throw Error("--validation: the loss is not finite even before training; look for NaN in the data and the weights, "
                "and check that the model has a loss in eval mode");
}

/// Makes `position` that of this run, and checks that an unfinished epoch can go on.
void Trainer::plan() {
  const Batches &batches = stepper.batches();
  bool shuffle = position.shuffle && options.shuffle;
  if (position.step > 0 && (position.rows != batches.rows() || position.batchSize != batches.rowsPerStep() ||
                            position.shuffle != shuffle || position.step > steps))
    throw Error(*options.resume + ": the run stopped inside an epoch over " +
                counted(position.rows, position.shuffle ? "shuffled row" : "row") + " in batches of " +
                std::to_string(position.batchSize) + ", and needs the same to go on");
  if (position.rows != batches.rows())
    position.blockRows = batches.suitableBlockRows();
  position.shuffle = shuffle;
  position.rows = batches.rows();
  position.batchSize = batches.rowsPerStep();
  position.plannedEpochs = options.epochs.value_or(std::max(position.plannedEpochs - 1, position.epoch) + 1);
  if (options.resume && position.epoch >= position.plannedEpochs && options.epochs != 0)
    report(*options.resume + " has " + counted(position.epoch, "epoch") + " already, and --epochs counts those too\n");
  if (!position.history && (options.log || options.plot))
    position.history = std::make_shared<History>();
  if (validation)
    planValidation();
}

void Trainer::planValidation() {
  if (options.monitorAccuracy && !validation->hasAccuracy())
    throw Error("--monitor accuracy needs a loss with cross_entropy, nll_loss or a binary cross entropy in it");
  uint64_t yardstick = uint64_t{options.monitorAccuracy} << 32 | validation->checksum();
  bool bestIsKept = options.best && formats::exists(*options.best);
  if (position.bestEpoch > 0 && position.yardstick != yardstick) {
    if (bestIsKept)
      throw Error(*options.best + ": it was the best for other validation data or another --monitor, so this run "
                                  "cannot tell what is better; give --best a new name");
    report("the validation data or --monitor has changed, so the search for the best epoch starts again\n");
    position.bestEpoch = position.staleEpochs = 0;
    position.best = {};
  } else if (position.bestEpoch > 0 && options.best && !bestIsKept) {
    report(format("%s is written only once an epoch beats epoch %ld\n", options.best->c_str(), position.bestEpoch));
  }
  position.yardstick = yardstick;
}

Outcome Trainer::run() {
  auto requestStop = [](int) { stopRequested = true; };
  for (int signal : {SIGINT, SIGTERM})
    std::signal(signal, requestStop);
  // Under `nohup`, a run is meant to outlast its terminal.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN)
    std::signal(SIGHUP, requestStop);
  if (!checkpoints) {
    runEpochs();
    return outcome;
  }
  checkpoints->follow(position, [&] { return soundCheckpoint(); });
  try {
    progress.emplace(position, steps);
    runEpochs();
    progress.reset();
    if (!options.save)
      checkParameters();
    checkpoints->finish();
  } catch (const Error &error) {
    throw Error(error.what() + checkpoints->salvage());
  }
  return std::move(outcome);
}

void Trainer::runEpochs() {
  Stopwatch stopwatch;
  for (bool going = true; going && !over();) {
    if (position.step < steps)
      going = runSteps();
    outcome.loss = position.lossSum / position.step;
    if (position.step == steps)
      going &= closeEpoch();
  }
  outcome.seconds = stopwatch.seconds();
  outcome.interrupted = !over();
  outcome.stoppedEarly = outOfPatience() && position.epoch < position.plannedEpochs;
}

bool Trainer::runSteps() {
  auto attempt = [&](auto action) {
    try {
      return action();
    } catch (const Error &error) {
      throw Error(error.what() + (" (" + place() + ")"));
    }
  };
  if (position.shuffle)
    stepper.batches().shuffle(position.seed, position.epoch);
  stepper.feed(position.step);
  do {
    attempt([&] { stepper.start(); });
    if (position.step + 1 < steps)
      stepper.feed(position.step + 1);
    double loss = attempt([&] { return stepper.finish(); });
    // Other ranks go on, and wait for the leader to end the job when it has written what it can.
    if (!std::isfinite(loss) && checkpoints)
      refuseLoss("loss", loss, place());
    position.lossSum += loss;
    ++position.step;
    ++outcome.steps;
    if (--countdown == 0)
      tick();
    if (stepper.stopping())
      return false;
  } while (position.step < steps);
  return true;
}

bool Trainer::closeEpoch() {
  Scores scores;
  if (validation) {
    std::optional<Scores> found = validation->run();
    if (!found)
      return false;
    scores = outcome.validation = *found;
    if (!std::isfinite(scores.loss) && checkpoints)
      refuseLoss("validation loss", scores.loss, "after epoch " + std::to_string(position.epoch + 1));
  }
  ++position.epoch;
  position.step = 0;
  position.lossSum = 0;
  if (validation)
    judge(scores);
  if (!checkpoints)
    return true;

  if (position.history)
    position.history->push_back(
        {static_cast<double>(position.epoch), *outcome.loss, scores, static_cast<double>(position.bestEpoch)});
  if (options.json)
    outcome.losses.push_back(*outcome.loss);
  progress->afterEpoch(*outcome.loss, scores, over());
  if (options.best && position.bestEpoch == position.epoch) {
    checkParameters();
    checkpoints->keepBest({model, position});
    checkpoints->tick();
  }
  return true;
}

void Trainer::judge(const Scores &scores) {
  ++position.staleEpochs;
  if (position.bestEpoch == 0 ||
      (options.monitorAccuracy ? scores.accuracy > position.best.accuracy : scores.loss < position.best.loss)) {
    position.bestEpoch = position.epoch;
    position.best = scores;
    position.staleEpochs = 0;
  }
}

void Trainer::tick() {
  stride = sinceTick.seconds() < tickSeconds ? stride * 2 : std::max<int64_t>(stride / 2, 1);
  countdown = stride;
  sinceTick = {};
  if (!checkpoints)
    return;
  progress->tick();
  checkpoints->tick();
}

void Trainer::checkParameters() const {
  for (const abi::State &state : program().states)
    if (state.role == abi::Role::parameter && !isFinite(model.get(state.tensor)))
      refuseDivergence(format("the parameter '%s' is not finite", state.tensor.name));
}

/// No loss has been computed from the last update, so it could have gone wrong unseen. This tries it on the batch that
/// it came from, which is known to be good.
Checkpoint Trainer::soundCheckpoint() {
  checkParameters();
  Checkpoint checkpoint(model, position);
  if (outcome.steps == 0)
    return checkpoint;
  if (double loss = stepper.probe((position.step + steps - 1) % steps); !std::isfinite(loss))
    refuseLoss("loss", loss, "after the last update");
  checkpoint.putBack(model);
  if (position.step > 0 && position.step < steps)
    stepper.feed(position.step);
  return checkpoint;
}

std::string Trainer::place() const {
  return "in epoch " + std::to_string(position.epoch + 1) + ", step " + std::to_string(position.step + 1);
}

} // namespace gradc::runner
