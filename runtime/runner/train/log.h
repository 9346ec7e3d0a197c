// A run's history as JSON Lines.
#pragma once

#include "runtime/runner/position.h"

#include <cstdio>
#include <string>

namespace gradc::runner {

/// The file says nothing that the history does not. So a resumed run writes it afresh, and it ends as if the run had
/// never stopped.
class Log {
public:
  /// Raises now the error for a path that cannot be written, but leaves what the file holds.
  explicit Log(std::string path);

  /// Writes the records that are new. After a failure, the next call starts the file again.
  void update(const History &history);

private:
  void open(const char *mode);

  std::string path;
  std::unique_ptr<FILE, int (*)(FILE *)> file{nullptr, std::fclose};
  bool started = false;
  size_t written = 0;
};

} // namespace gradc::runner
