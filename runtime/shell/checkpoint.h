// A checkpoint is two files: FILE, with only the weights, and FILE.resume, with all else that a run needs to go on.
#pragma once

#include "runtime/shell/model.h"
#include "runtime/shell/position.h"

namespace gradc::shell {

/// Puts the model in the state that --weights, --resume and --lr ask for.
Position restore(Model &model, const Options &options);

/// The files that a checkpoint at `path` takes up.
Strings checkpointFiles(const std::string &path);

/// Raises now the error that saving would raise, for a path that cannot be written or a disk that has no room.
/// It also clears away what a killed process left half written.
void checkSavable(const std::string &path);

/// A copy of a run at one moment.
class Checkpoint {
public:
  Checkpoint(const Model &model, Position position);

  /// Wherever the process or the machine dies in here, the old checkpoint or the new one is whole.
  void save(const std::string &path) const;
  /// Undoes all that has happened to the model since.
  void putBack(Model &model) const;

private:
  std::vector<NamedArray> weights, rest;
  Position position;
};

inline void saveCheckpoint(const std::string &path, const Model &model, const Position &position) {
  Checkpoint(model, position).save(path);
}

} // namespace gradc::shell
