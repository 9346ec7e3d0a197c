#include "runtime/shell/training/keeper.h"

#include "runtime/shell/formats/file.h"
#include "runtime/shell/training/plot.h"

#include <climits>
#include <map>

namespace gradc::shell {
namespace {

constexpr double defaultSaveSeconds = 60, retrySeconds = 10, restPerWork = 50;

void ifPossible(const std::function<void()> &action) {
  try {
    action();
  } catch (const Error &) { // NOLINT(bugprone-empty-catch): something else matters more
  }
}

/// One spelling for a file that need not exist.
std::string canonical(const std::string &path) {
  char resolved[PATH_MAX];
  if (realpath(path.c_str(), resolved))
    return resolved;
  size_t name = path.rfind('/') + 1;
  return realpath((path.substr(0, name) + ".").c_str(), resolved) ? resolved + ("/" + path.substr(name)) : path;
}

void checkDistinct(const Options &options) {
  std::map<std::string, std::string> uses;
  auto write = [&](const std::string &option, const std::string &path) {
    if (auto [use, added] = uses.emplace(canonical(path), option); !added)
      throw UsageError(option + " would overwrite " + path + ", which is in use for " + use->second);
  };
  // DATA is FILE, NAME=FILE or NAME=FILE:KEY.
  for (const Strings &arguments : {options.data, options.validation}) {
    for (const std::string &argument : arguments) {
      std::string value = argument.substr(argument.find('=') + 1);
      for (const std::string &path : {argument, value, value.substr(0, value.rfind(':'))})
        uses.emplace(canonical(path), "the data");
    }
  }
  for (const auto &[option, path] : {std::pair("--save", options.save), {"--best", options.best}})
    for (const std::string &file : path ? checkpointFiles(*path) : Strings())
      write(option, file);
  // A checkpoint may replace the one that the run started from, but nothing else may.
  if (const auto &start = options.resume ? options.resume : options.weights)
    for (const std::string &file : checkpointFiles(*start))
      uses.emplace(canonical(file), "the weights");
  for (const auto &[option, path] : {std::pair("--log", options.log), {"--plot", options.plot}})
    if (path)
      write(option, *path);
}

} // namespace

Keeper::Keeper(const Options &options)
    : options(options), saving{options.saveEvery.value_or(defaultSaveSeconds), 0, /*yields=*/!options.saveEvery} {
  checkDistinct(options);
  for (const auto &path : {options.save, options.best})
    if (path)
      checkSavable(*path);
  if (options.plot) {
    formats::removeAbandoned(*options.plot);
    formats::checkWritable(*options.plot);
  }
  if (options.log)
    log.emplace(*options.log);
}

void Keeper::follow(const Position &followed, std::function<Checkpoint()> soundCheckpoint) {
  position = &followed;
  sound = std::move(soundCheckpoint);
  writeLog();
  saving.due = stopwatch.seconds() + saving.interval;
  plotting.due = stopwatch.seconds() + plotting.interval;
}

void Keeper::whenDue(Chore &chore, const std::function<void()> &action) {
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

void Keeper::tick() {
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

void Keeper::finish() {
  if (options.save)
    save(sound());
  saveBest();
  writeLog();
  drawPlot();
}

std::string Keeper::salvage() {
  for (auto write : {&Keeper::saveBest, &Keeper::writeLog, &Keeper::drawPlot})
    ifPossible([&] { (this->*write)(); });
  return lastSaved.empty() ? "" : "; " + *options.save + " has the run as it was " + lastSaved;
}

void Keeper::saveBest() {
  if (best)
    best->save(*options.best);
  best.reset();
}

void Keeper::save(const Checkpoint &checkpoint) {
  // The best goes first, since a run that resumes from this checkpoint will not come by there again. If it cannot be
  // written, it waits for its own turn, which reports that.
  ifPossible([&] { saveBest(); });
  checkpoint.save(*options.save);
  lastSaved = "after " + counted(position->epoch, "epoch") +
              (position->step > 0 ? " and " + counted(position->step, "step") : "");
}

void Keeper::writeLog() {
  if (log)
    log->update(*position->history);
}

void Keeper::drawPlot() {
  if (!options.plot || plotted == position->history->size())
    return;
  formats::writeText(*options.plot, plot(*position->history));
  plotted = position->history->size();
}

} // namespace gradc::shell
