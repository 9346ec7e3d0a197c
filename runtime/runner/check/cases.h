// Records a model's results as golden files, and replays them.
#pragma once

#include "runtime/runner/check/verdicts.h"

namespace gradc::runner {

/// Runs the case that `options` describe, and writes it to `path`.
void recordCase(const std::string &path, const Options &options);

/// What `options` give takes the place of the file's own settings and weights.
Verdict replayCase(const std::string &path, const Options &options);

} // namespace gradc::runner
