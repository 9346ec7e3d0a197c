// Each kernel's time against this machine's limits.
#pragma once

#include "runtime/runner/profile/recording.h"
#include "runtime/runner/profile/roofline.h"

namespace gradc::runner {

class Profile {
public:
  /// Measures the call, which is warm already, and then the machine. It leaves `model` with one thread.
  Profile(Model &model, Call &call, int threads);

  std::string table() const;
  Members json() const;
  /// The fastest call, in the Trace Event format of Chrome and Perfetto.
  std::string trace() const;

private:
  struct Row {
    /// The compiler's JSON object, and what is needed of it.
    std::string facts, label, work;
    int64_t number, tasks, runs;
    /// For one run. Float64 arithmetic takes `slots` = 2 times as long.
    double flops, slots, bytes;
    /// For a whole call.
    double seconds;
  };

  static std::vector<Row> rowsOf(const Recording &recording);
  static Roofline measureMachine(const std::vector<Row> &rows, int threads);
  double arithmeticSeconds(const Row &row) const { return row.runs * row.flops * row.slots / machine.flops; }
  double memorySeconds(const Row &row) const { return row.runs * row.bytes / machine.bandwidthFor(row.bytes); }
  double limitSeconds(const Row &row) const { return std::max(arithmeticSeconds(row), memorySeconds(row)); }
  const char *boundOf(const Row &row) const { return arithmeticSeconds(row) > memorySeconds(row) ? "flops" : "memory"; }

  /// The share of a row's time that is left on `cores` cores, if they synchronise for free.
  double shareLeft(const Row &row, int64_t cores) const;
  /// From the kernels' times on one thread, and their tasks.
  double speedupBound(int64_t cores) const;

  Recording recording;
  std::vector<Row> rows;
  Roofline machine;
  std::vector<Row> onOneThread;
};

} // namespace gradc::runner
