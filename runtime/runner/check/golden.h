// A golden file: the inputs of one case, and the results that a model should give for them.
#pragma once

#include "runtime/formats/archive.h"
#include "runtime/runner/options.h"

namespace gradc::runner {

using Arrays = std::map<std::string, formats::Array>;

struct Golden {
  /// Who computed the results. A plain file, which has only arrays and no format version, names nobody.
  std::optional<std::string> source;
  /// Of these, a file keeps `entry`, `steps`, `seed`, `learningRate`, `rtol` and `atol`.
  Options settings;
  /// Inputs and outputs. With several steps, the outputs and any input that varies have a first axis of steps.
  Arrays tensors;
  /// The weights to start from, if they are not the model's own, and those that the steps change.
  Arrays before, after;
  /// More tolerance for each element of a result, by that result's key in the file.
  Arrays slack;
};

/// What a file puts before the name of each array of `Golden::after`.
constexpr std::string_view afterPrefix = "after/";

Golden readGolden(const std::string &path);
void writeGolden(const std::string &path, const Golden &golden);

/// `options`, with the file's settings in place of those that it lacks.
Options withSettings(Options options, const Golden &golden);

/// The part of `stacked` at `step` of its first axis.
formats::Array atStep(const formats::Array &stacked, int64_t step);

} // namespace gradc::runner
