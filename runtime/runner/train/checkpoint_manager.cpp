#include "runtime/runner/train/checkpoint_manager.h"

#include "runtime/formats/file.h"
#include "runtime/runner/state.h"
#include "runtime/runner/train/plot.h"

namespace gradc::runner {
namespace {

constexpr double defaultSaveSeconds = 60, retrySeconds = 10, restPerWork = 50;

void ifPossible(const std::function<void()> &action) {
  try {
    action();
  } catch (const Error &) { // NOLINT(bugprone-empty-catch): something else matters more
  }
}

/// Whether the checkpoint `name` is the best epoch of the run at `position`.
bool isBestOf(const Position &position, const std::string &name) {
  std::optional<Position> saved = positionIn(name);
  return saved && saved->seed == position.seed && saved->yardstick == position.yardstick && saved->step == 0 &&
         saved->epoch == position.bestEpoch && saved->best.loss == position.best.loss;
}

} // namespace

CheckpointManager::CheckpointManager(const Options &options)
    : options(options), saving{options.saveEvery.value_or(defaultSaveSeconds), 0, /*yields=*/!options.saveEvery} {
  guardFiles(options, namesOf(Part::weights));
  if (options.save)
    lastFile.emplace(*options.save);
  if (options.best)
    bestFile.emplace(*options.best);
}

void CheckpointManager::follow(const Position &followed, std::function<Checkpoint()> soundCheckpoint) {
  position = &followed;
  sound = std::move(soundCheckpoint);
  if (options.resume && startsFrom(options, options.save))
    lastFile->continueRun();
  if (options.resume && options.best && isBestOf(followed, *options.best))
    bestFile->continueRun();
  if (options.log)
    log.emplace(*options.log);
  writeLog();
  saving.due = stopwatch.seconds() + saving.interval;
  plotting.due = stopwatch.seconds() + plotting.interval;
}

void CheckpointManager::whenDue(Chore &chore, const std::function<void()> &action) {
  double start = stopwatch.seconds(), rest = chore.interval;
  if (start < chore.due)
    return;
  try {
    action();
  } catch (const Error &error) {
    report(format("%s: warning: %s; training goes on, and will try again\n", program().name, error.what()));
    rest = std::max(rest, retrySeconds);
  }
  double end = stopwatch.seconds();
  chore.due = end + std::max(rest, chore.yields ? (end - start) * restPerWork : 0);
}

void CheckpointManager::tick() {
  if (best)
    whenDue(savingBest, [&] { saveBest(); });
  if (options.log)
    whenDue(logging, [&] { writeLog(); });
  if (options.plot)
    whenDue(plotting, [&] { drawPlot(); });
  if (options.save && stopwatch.seconds() >= saving.due) {
    Checkpoint checkpoint = sound();
    whenDue(saving, [&] { save(checkpoint); });
  }
}

void CheckpointManager::finish() {
  if (options.save)
    save(sound());
  saveBest();
  writeLog();
  drawPlot();
}

std::string CheckpointManager::salvage() {
  for (auto write : {&CheckpointManager::saveBest, &CheckpointManager::writeLog, &CheckpointManager::drawPlot})
    ifPossible([&] { (this->*write)(); });
  return lastSaved.empty() ? "" : "; " + *options.save + " has the run as it was " + lastSaved;
}

void CheckpointManager::saveBest() {
  if (best)
    bestFile->save(*best);
  best.reset();
}

void CheckpointManager::save(const Checkpoint &checkpoint) {
  // The best goes first, since a run that resumes from this checkpoint will not come by there again. If it cannot be
  // written, it waits for its own turn, which reports that.
  ifPossible([&] { saveBest(); });
  lastFile->save(checkpoint);
  lastSaved = "after " + counted(position->epoch, "epoch") +
              (position->step > 0 ? " and " + counted(position->step, "step") : "");
}

void CheckpointManager::writeLog() {
  if (log)
    log->update(*position->history);
}

void CheckpointManager::drawPlot() {
  if (!options.plot || plotted == position->history->size())
    return;
  formats::writeText(*options.plot, plot(*position->history));
  plotted = position->history->size();
}

} // namespace gradc::runner
