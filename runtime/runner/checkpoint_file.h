// Where a command saves its checkpoints.
#pragma once

#include "runtime/runner/checkpoint.h"
#include "runtime/runner/files.h"

namespace gradc::runner {

/// This process has the files to itself for as long as the object lives.
class CheckpointFile {
public:
  /// Raises now the error for a checkpoint that another process is writing, or for a disk that has no room.
  explicit CheckpointFile(const std::string &name);

  /// Says that what is there now is an earlier moment of this run. Anything else is kept, under another name.
  void continueRun() { isOwn = true; }
  /// Wherever the process or the machine dies in here, the old checkpoint or the new one is whole.
  void save(const Checkpoint &checkpoint);

private:
  class Lock {
  public:
    explicit Lock(const CheckpointPaths &paths);
    Lock(const Lock &) = delete;
    ~Lock();

  private:
    std::string path;
    int descriptor = -1;
  };

  void keepPrevious() const;

  CheckpointPaths paths;
  Lock lock;
  bool isOwn = false;
};

} // namespace gradc::runner
