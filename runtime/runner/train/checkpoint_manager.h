// Keeps a run's files up to date while it trains: its checkpoint, the best checkpoint, the log and the plot.
#pragma once

#include "runtime/runner/checkpoint_file.h"
#include "runtime/runner/stopwatch.h"
#include "runtime/runner/train/log.h"

#include <functional>

namespace gradc::runner {

class CheckpointManager {
public:
  /// Guards the files, and takes the checkpoints for this process. The run must not read a checkpoint before that.
  explicit CheckpointManager(const Options &options);

  /// `sound` gives the run as it stands, and raises an error if it is not worth keeping.
  void follow(const Position &position, std::function<Checkpoint()> sound);

  /// It waits in memory if the last was written only just now.
  void keepBest(Checkpoint checkpoint) { best = std::move(checkpoint); }
  /// Writes what is due. A file that cannot be written is only reported, since the disk may have room again later.
  void tick();
  /// Writes all that there is to write.
  void finish();
  /// For a run that has failed: writes all but its checkpoint, and says what that still holds.
  std::string salvage();

private:
  /// Something to do now and then, but so seldom that it takes no more than a fiftieth of the time.
  struct Chore {
    double interval, due = 0;
    bool yields = true;
  };

  void whenDue(Chore &chore, const std::function<void()> &action);
  void saveBest();
  void save(const Checkpoint &checkpoint);
  void writeLog();
  void drawPlot();

  const Options &options;
  const Position *position = nullptr;
  std::function<Checkpoint()> sound;
  std::optional<CheckpointFile> lastFile, bestFile;
  std::optional<Checkpoint> best;
  std::optional<Log> log;
  std::optional<size_t> plotted;
  std::string lastSaved;
  Stopwatch stopwatch;
  Chore saving, savingBest{1}, logging{0.1, 0, false}, plotting{1};
};

} // namespace gradc::runner
