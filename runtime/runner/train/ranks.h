// The processes that train together under MPI. Any other executable is one rank, for which all this does nothing.
#pragma once

#include "runtime/mpi/abi.h"
#include "runtime/runner/batches.h"
#include "runtime/runner/position.h"

namespace gradc::runner {

class Ranks {
public:
  /// Joins the job.
  Ranks();
  /// Waits for the others. Without this, the process's exit ends them all.
  void leave() const;

  Shard shard() const { return place; }
  bool several() const { return place.count > 1; }
  /// The leader alone reads checkpoints, writes files and prints.
  bool leads() const { return place.index == 0; }
  /// The threads that leave this machine's other ranks their share of it, or 0 for all that there are.
  int fairThreads() const;

  void combine(void *values, int64_t count, gradc_combination how) const {
    if (several() && count > 0)
      gradc_ranks_combine(values, count, how);
  }
  void broadcast(void *data, int64_t bytes) const {
    if (several())
      gradc_ranks_broadcast(data, bytes);
  }

  /// Refuses a `description` of the run that is not the leader's.
  void agreeOn(const std::string &description) const;
  /// Gives every rank the leader's state and position, but random numbers of its own.
  void startAlike(Model &model, Position &position) const;

private:
  Shard place;
  int neighbours = 1;
};

} // namespace gradc::runner
