// Compares the entry point `gradients` with finite differences of its own loss.
#pragma once

#include "runtime/runner/check/verdicts.h"

namespace gradc::runner {

/// Adds a case for each gradient.
void checkGradients(const Options &options, Verdicts &verdicts);

} // namespace gradc::runner
