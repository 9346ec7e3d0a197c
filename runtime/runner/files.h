// The files that a command's options name, and what each output may replace.
#pragma once

#include "runtime/formats/guard.h"
#include "runtime/runner/options.h"

namespace gradc::runner {

// By these, a command knows what it wrote before. Keys are in an archive's metadata, and the others start a text.
constexpr const char *outputsKey = "gradc.outputs", *checkpointKey = "gradc.checkpoint";
constexpr const char *logStart = R"({"epoch": )", *traceStart = R"({"displayTimeUnit": "ns", "traceEvents": )";
constexpr const char *plotStart = R"(<svg xmlns="http://www.w3.org/2000/svg" width="760" )";
constexpr const char *junitStart = R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name=)";

/// The files of the checkpoint that is called `name`.
struct CheckpointPaths {
  explicit CheckpointPaths(const std::string &name);
  Strings all() const { return {weights, rest, pending, lock}; }

  /// FILE and FILE.resume. If FILE is a symbolic link, the second is beside the file that it leads to.
  std::string weights, rest;
  /// Two files cannot be replaced at once. So the new FILE.resume waits under this name while FILE is replaced, and at
  /// every moment one of the two belongs to FILE.
  std::string pending;
  /// It exists while a process has the checkpoint to itself.
  std::string lock;
};

/// Whether --weights or --resume names this file.
bool startsFrom(const Options &options, const std::optional<std::string> &path);

/// Refuses outputs that are one another, the command's inputs, or the files that `guard` has been told of.
void checkDistinctFiles(const Options &options, formats::FileGuard guard = {});

/// The same, and also refuses outputs that cannot be written or that would replace a file of another kind.
/// A checkpoint may take the place of a file that holds some of the model's `weights`.
void guardFiles(const Options &options, const Strings &weights = {});

} // namespace gradc::runner
