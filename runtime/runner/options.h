// The command line.
#pragma once

#include "runtime/formats/error.h"
#include "runtime/runner/text.h"

#include <cstdint>
#include <optional>

namespace gradc::runner {

using formats::UsageError;

/// The most calls in one case of `check`.
constexpr int64_t maxSteps = 1'000'000;

struct Options {
  Strings data;
  std::optional<std::string> entry, weights, resume, save, out;
  std::optional<int64_t> epochs;
  Strings validation;
  std::optional<std::string> best, log, plot;
  std::optional<int64_t> patience;
  std::optional<double> saveEvery;
  bool monitorAccuracy = false;
  std::optional<double> learningRate;
  std::optional<uint64_t> seed;
  int threads = 0;
  bool shuffle = true;
  bool json = false;
  bool profile = false;
  std::optional<std::string> trace;
  std::optional<std::string> record, against, junit;
  std::optional<int64_t> steps;
  std::optional<double> rtol, atol;
  bool update = false;
  bool gradients = false;
  bool help = false;
  bool version = false;
};

struct Command {
  const char *name;
  const char *summary;
  /// How the usage line shows its DATA, or null if it takes none.
  const char *data;
  /// Those that it takes besides the ones that every command does.
  Strings flags;
};

/// What the executable can do. `gradc` passes the same commands on to it.
const std::vector<Command> &commands();

/// `argv[0]` is the command's name.
Options parseOptions(const Command &command, int argc, char **argv);
/// Explains DATA and the options, but gives no usage line.
std::string helpFor(const Command &command);

} // namespace gradc::runner
