// What every writer of files does with a path, in a model's core and in the runner.
#pragma once

#include "runtime/core/system.h"

namespace gradc::core {

using Path = char[system::longestPath];

/// Where the file's own name starts, after its folder.
inline char *nameIn(Path &path) {
  char *slash = system::strrchr(path, '/');
  return slash ? slash + 1 : path;
}

/// Finds the file that a write to `path` is meant for. Unlike `realpath`, it follows a link to a file that does not
/// exist yet. After a failure, the C library's last error says why.
[[gnu::noinline]] inline bool followLinks(const char *path, Path &found) {
  constexpr int mostLinks = 40;
  Path target;
  char *from = found;
  for (int links = 0; links <= mostLinks; ++links) {
    long room = found + sizeof found - from;
    if (system::snprintf(from, room, "%s", path) >= room) {
      *system::lastError() = system::nameTooLong;
      return false;
    }
    long length = system::readlink(found, target, sizeof target - 1);
    if (length < 0)
      return true;
    target[length] = '\0';
    path = target;
    from = *target == '/' ? found : nameIn(found);
  }
  *system::lastError() = system::tooManyLinks;
  return false;
}

/// Makes the names in the folder of `path` outlast a power cut, where its file system can.
inline void syncFolderOf(const char *path) {
  Path folder;
  system::snprintf(folder, sizeof folder - 1, "%s", path);
  system::snprintf(nameIn(folder), 2, ".");
  if (void *opened = system::fopen(folder, "re")) {
    system::fsync(system::fileno(opened));
    system::fclose(opened);
  }
}

} // namespace gradc::core
