#include "runtime/runner/checkpoint_file.h"

#include "runtime/formats/file.h"
#include "runtime/runner/state.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

namespace gradc::runner {
namespace {

using formats::AtomicFile;
using formats::within;

int64_t bytesOf(Part part) {
  int64_t bytes = 0;
  for (const abi::Tensor &tensor : tensorsOf(part))
    bytes += tensor.bytes();
  return bytes;
}

bool hasContents(const std::string &path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && status.st_size > 0;
}

/// Whether `path` holds anything that `replacement` does not.
bool wouldLose(const std::string &path, const AtomicFile &replacement) {
  return hasContents(path) && formats::mapFile(path).text() != formats::mapFile(replacement.temporaryPath()).text();
}

/// `w.previous-1.safetensors` for `w.safetensors`, with the lowest number that is free.
std::string previousName(const std::string &path) {
  size_t extension = formats::isArchiveName(path) ? path.rfind('.') : path.size();
  for (int number = 1;; ++number) {
    std::string name = format("%s.previous-%d%s", path.substr(0, extension).c_str(), number, &path[extension]);
    if (std::ranges::none_of(CheckpointPaths(name).all(), formats::exists))
      return name;
  }
}

/// A second name takes no room on the disk, but not every file system has hard links.
void duplicate(const std::string &path, const std::string &copy) {
  if (link(path.c_str(), copy.c_str()) == 0)
    return;
  formats::writeText(copy, formats::mapFile(path).text());
  formats::copyPermissions(path, copy);
}

void promotePending(const CheckpointPaths &paths) {
  if (std::rename(paths.pending.c_str(), paths.rest.c_str()) != 0)
    formats::failWithErrno(paths.rest + ": cannot write");
}

} // namespace

CheckpointFile::Lock::Lock(const CheckpointPaths &paths) : path(paths.lock) {
  // The last holder removes the file, and may do so between the `open` and the `flock`.
  auto isCurrent = [&] {
    struct stat held{}, named{};
    return fstat(descriptor, &held) == 0 && stat(path.c_str(), &named) == 0 && held.st_ino == named.st_ino;
  };
  while (!isCurrent()) {
    close(descriptor);
    descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor < 0)
      formats::failWithErrno(path + ": cannot write");
    if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      close(descriptor);
      throw Error(paths.weights + ": another process is saving to this checkpoint; choose another name, or wait");
    }
  }
}

CheckpointFile::Lock::~Lock() {
  unlink(path.c_str());
  close(descriptor);
}

CheckpointFile::CheckpointFile(const std::string &name) : paths(name), lock(paths) {
  within(name, [&] {
    AtomicFile weights(name), rest(paths.pending);
    weights.reserve(bytesOf(Part::weights));
    rest.reserve(bytesOf(Part::rest));
  });
}

void CheckpointFile::save(const Checkpoint &checkpoint) {
  // A save that was cut short is completed first, or else its pending file is replaced below.
  if (isPendingCurrent(paths))
    promotePending(paths);
  within(paths.weights, [&] {
    AtomicFile weights(paths.weights), rest(paths.pending);
    checkpoint.write(weights, rest);
    if (!isOwn && (wouldLose(paths.weights, weights) || wouldLose(paths.rest, rest)))
      keepPrevious();
    isOwn = true;
    formats::copyPermissions(paths.rest, rest.temporaryPath());
    rest.commit();
    try {
      weights.commit();
    } catch (const Error &) {
      unlink(paths.pending.c_str());
      throw;
    }
  });
  promotePending(paths);
}

void CheckpointFile::keepPrevious() const {
  std::string weights = formats::followLinks(paths.weights);
  CheckpointPaths previous(previousName(weights));
  Strings kept;
  for (const auto &[path, copy] : {std::pair(weights, previous.weights), {paths.rest, previous.rest}})
    if (hasContents(path))
      duplicate(path, kept.emplace_back(copy));
  report(format("%s: note: %s was not saved by this run, so it is kept as %s\n", program().name, paths.weights.c_str(),
                join(kept, " and ").c_str()));
}

} // namespace gradc::runner
