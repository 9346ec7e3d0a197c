// What the executable can do. Each command prints its results, and raises an error if it fails.
#pragma once

#include "runtime/runner/options.h"

namespace gradc::runner {

void info(const Options &options);
void run(const Options &options);
void train(const Options &options);
void bench(const Options &options);
void check(const Options &options);

} // namespace gradc::runner
