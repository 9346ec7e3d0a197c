#include "runtime/runner/files.h"

#include "runtime/formats/archive.h"
#include "runtime/formats/file.h"
#include "runtime/formats/state_dict.h"

#include <algorithm>

namespace gradc::runner {
namespace {

using formats::exists;
using formats::FileKind;
using formats::followLinks;

struct Output {
  std::string option, path;
  FileKind kind;
  /// It is written line by line, and so may be a pipe or a device.
  bool isStream = false;
};

/// An archive that has `key`, with a value that starts with `start`.
FileKind marked(const char *key, const char *start, const char *otherwise) {
  return {otherwise, [=](const std::string &path, std::string_view) {
            std::optional<formats::Archive> archive = formats::archiveAt(path);
            return archive && archive->metadata.contains(key) && archive->metadata.at(key).starts_with(start);
          }};
}

/// A save keeps such a file beside the new one. The weights of an exported graph stay where the graph looks for them.
FileKind checkpointKind(const Strings &weights) {
  return {"is no checkpoint", [&weights](const std::string &path, std::string_view) {
            if (exists(CheckpointPaths(path).rest))
              return true;
            std::optional<formats::Archive> archive = formats::archiveAt(path);
            return archive && !archive->metadata.contains(formats::stateKeysKey) &&
                   std::ranges::any_of(weights, [&](const std::string &name) { return archive->contains(name); });
          }};
}

/// Other programs' logs often start in the same way, but have other keys.
bool isLog(const std::string &, std::string_view contents) {
  std::string keys;
  bool quoted = false;
  for (char c : contents.substr(0, contents.find('\n'))) {
    quoted ^= c == '"';
    if (quoted)
      keys += c;
  }
  return contents.starts_with(logStart) &&
         (keys == R"("epoch"loss)" ||
          (keys.starts_with(R"("epoch"loss"validation_loss)") && keys.ends_with("best_epoch")));
}

std::vector<Output> outputsOf(const Options &options, const Strings &weights) {
  std::vector<Output> outputs;
  auto add = [&](const char *option, const std::optional<std::string> &path, FileKind kind, bool isStream = false) {
    if (path)
      outputs.push_back({option, *path, std::move(kind), isStream});
  };
  for (const auto &[option, path] : {std::pair("--save", options.save), {"--best", options.best}}) {
    if (!path)
      continue;
    CheckpointPaths paths(*path);
    add(option, paths.weights, checkpointKind(weights));
    add(option, paths.rest, FileKind::startingWith("", "")); // A save keeps whatever this is.
    add(option, paths.pending, marked(checkpointKey, "", "is no part of a checkpoint"));
    add(option, paths.lock, {"is no lock of a checkpoint", [](auto &, auto) { return false; }});
  }
  add("--out", options.out, marked(outputsKey, "", "'run --out' did not write"));
  add("--record", options.record, marked("source", "gradc", "is no golden file that gradc recorded"));
  add("--log", options.log, {"is no log of a run", isLog}, /*isStream=*/true);
  add("--plot", options.plot, FileKind::startingWith(plotStart, "is no plot of a run"));
  add("--trace", options.trace, FileKind::startingWith(traceStart, "is no trace that 'bench' wrote"));
  add("--junit", options.junit, FileKind::startingWith(junitStart, "is no report that 'check' wrote"));
  return outputs;
}

} // namespace

CheckpointPaths::CheckpointPaths(const std::string &name) : weights(name), rest(followLinks(name) + ".resume") {
  // Both files may be links, into a store that has other names for them.
  rest = followLinks(!exists(rest) && exists(name + ".resume") ? name + ".resume" : rest);
  pending = rest + ".new";
  lock = rest + ".lock";
}

bool startsFrom(const Options &options, const std::optional<std::string> &path) {
  const auto &start = options.resume ? options.resume : options.weights;
  return start && path && formats::isSameFile(*start, *path);
}

void checkDistinctFiles(const Options &options, formats::FileGuard guard) {
  guard.reads("this program", "/proc/self/exe");
  // DATA is FILE, NAME=FILE or NAME=FILE:KEY.
  for (const Strings &arguments : {options.data, options.validation}) {
    for (const std::string &argument : arguments) {
      std::string value = argument.substr(argument.find('=') + 1);
      for (const std::string &path : {argument, value, value.substr(0, value.rfind(':'))})
        if (exists(path))
          guard.reads("the data", path);
    }
  }
  // A checkpoint may replace the one that the command starts from, but nothing else may.
  const auto &start = options.resume ? options.resume : options.weights;
  if (start && !startsFrom(options, options.save) && !startsFrom(options, options.best))
    for (const std::string &file : CheckpointPaths(*start).all())
      guard.reads("the weights", file);
  for (const Output &output : outputsOf(options, {}))
    guard.writes(output.option, output.path);
}

void guardFiles(const Options &options, const Strings &weights) {
  checkDistinctFiles(options);
  for (const Output &output : outputsOf(options, weights)) {
    formats::within(output.path, [&] {
      formats::checkReplaceable(output.option, output.path, output.kind);
      if (!output.isStream) {
        formats::removeAbandoned(output.path);
        formats::AtomicFile probe(output.path);
      }
    });
  }
}

} // namespace gradc::runner
