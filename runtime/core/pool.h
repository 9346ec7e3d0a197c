// The threads that share a kernel's tasks.
#pragma once

#include "runtime/core/adaptive_threading.h"

namespace gradc::core {

/// `threads` counts the caller. Null if the system refuses the memory or the threads.
abi::Pool *startPool(int threads, int64_t scratchBytes);
void stopPool(abi::Pool *pool);
AdaptiveThreading &threadingOf(abi::Pool *pool, int64_t entry);

} // namespace gradc::core

/// Does every task of `kernel`, on the frame's pool if it has one.
extern "C" void gradc_parallel(gradc::abi::Frame *frame, gradc::abi::Kernel kernel, void *const *buffers,
                               int64_t tasks);
