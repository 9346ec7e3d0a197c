// The threads that share a kernel's tasks.
#pragma once

#include "runtime/core/adaptive_threading.h"

namespace gradc::core {

/// Each job is cut into `shares`, and `threads`, which count the caller and are no more than those, take them. Null if
/// the system refuses the memory or the threads.
abi::Pool *startPool(int shares, int threads, int64_t scratchBytes);
void stopPool(abi::Pool *pool);
AdaptiveThreading &threadingOf(abi::Pool *pool, int64_t entry);

} // namespace gradc::core

extern "C" {
/// Does every task of `kernel`, on the frame's pool if it has one.
void gradc_parallel(gradc::abi::Frame *frame, gradc::abi::Kernel kernel, void *const *buffers, int64_t tasks);
/// The same for a parallel loop whose own kernels have tasks. If `abi::takesStepsInTurn`, the first of its buffers
/// becomes the pool for those kernels, and otherwise null.
void gradc_parallel_steps(gradc::abi::Frame *frame, gradc::abi::Kernel kernel, void **buffers, int64_t steps);
/// For the kernels of such a loop. `pool` may be null.
void gradc_parallel_on(gradc::abi::Pool *pool, gradc::abi::Kernel kernel, void *const *buffers, char *scratch,
                       int64_t tasks);
/// Makes the `calls` of a table, whose buffers follow them in memory. `list` has room for those of any one call, and
/// `probe` may be null.
void gradc_parallel_table(gradc::abi::Frame *frame, void *const *tensors, void *const *pointers, void **list,
                          const gradc::abi::TableCall *calls, int64_t count, void (*probe)(const char *),
                          const char *facts);
}
