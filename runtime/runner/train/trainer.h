// The training loop.
#pragma once

#include "runtime/runner/train/checkpoint_manager.h"
#include "runtime/runner/train/progress.h"
#include "runtime/runner/train/stepper.h"
#include "runtime/runner/train/validation.h"

namespace gradc::runner {

struct Outcome {
  Position position;
  /// Of this run alone.
  int64_t steps = 0;
  double seconds = 0;
  /// The mean over the last epoch, or over as much of it as was done.
  std::optional<double> loss;
  /// That of each finished epoch. Only --json needs them.
  std::vector<double> losses;
  /// The latest.
  Scores validation;
  bool stoppedEarly = false, interrupted = false;
};

class Trainer {
public:
  /// Raises every error that can be foreseen.
  Trainer(const Options &options, const Ranks &ranks);

  /// Trains until the run is over or a signal stops it, and writes its files.
  Outcome run();

private:
  void plan();
  void planValidation();
  bool outOfPatience() const { return options.patience && position.staleEpochs >= *options.patience; }
  bool over() const { return position.epoch >= position.plannedEpochs || outOfPatience(); }

  void runEpochs();
  /// These return false once a signal has asked to stop.
  bool runSteps();
  bool closeEpoch();
  void judge(const Scores &scores);
  void tick();
  void checkParameters() const;
  Checkpoint soundCheckpoint();
  std::string place() const;

  const Options &options;
  std::vector<Input> inputs;
  /// Only the leader has this and `progress`.
  std::optional<CheckpointManager> checkpoints;
  Model model;
  Stepper stepper;
  int64_t steps;
  std::optional<Validation> validation;
  Outcome outcome;
  Position &position = outcome.position;
  std::optional<Progress> progress;

  Stopwatch sinceTick;
  /// Reading the clock costs a tenth of a tiny model's step, so most steps only count down.
  int64_t stride = 1, countdown = 1;
};

} // namespace gradc::runner
