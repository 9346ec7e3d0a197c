// A checkpoint is two files: FILE, with only the weights, and FILE.resume, with all else that a run needs to go on.
#pragma once

#include "runtime/formats/archive.h"
#include "runtime/runner/files.h"
#include "runtime/runner/model.h"
#include "runtime/runner/position.h"

namespace gradc::runner {

/// Puts the model in the state that --weights, --resume and --lr ask for.
Position restore(Model &model, const Options &options);

/// Where the run in the checkpoint `name` stands, or nothing if that is no sound checkpoint of this model.
std::optional<Position> positionIn(const std::string &name);

/// Whether a save was cut short after it replaced the weights, so that the pending file belongs to them.
bool isPendingCurrent(const CheckpointPaths &paths);

/// A copy of a run at one moment.
class Checkpoint {
public:
  Checkpoint(const Model &model, Position position);

  void write(formats::AtomicFile &weightsFile, formats::AtomicFile &restFile) const;
  /// Undoes all that has happened to the model since.
  void putBack(Model &model) const;

private:
  std::vector<NamedArray> weights, rest;
  Position position;
};

} // namespace gradc::runner
