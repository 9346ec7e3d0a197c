// Times each kernel within whole calls, so that caches and threads are as they always are.
#pragma once

#include "runtime/runner/model.h"

// An executable's model calls the function before each kernel, while the flag is set. `facts` is a JSON object.
extern "C" {
extern int64_t gradc_probing;
void gradc_probe(const char *facts);
}

namespace gradc::runner {

struct Recording {
  struct Kernel {
    const char *facts;
    /// In a typical call, less the cost of reading the clock. A kernel in a loop has all its runs summed.
    double seconds;
  };
  struct Run {
    size_t kernel;
    double start, end;
  };

  /// In the order in which they first run.
  std::vector<Kernel> kernels;
  std::vector<Run> fastestCall;
  int64_t calls = 0;
};

Recording record(Call &call, double seconds);

} // namespace gradc::runner
