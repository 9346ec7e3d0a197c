// What an executable for several machines adds to runtime/abi/abi.h. A failure in any of these ends the whole job.
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum gradc_combination { gradc_sum_float32, gradc_sum_float64, gradc_max_float64 };

// These are weak, so that an executable can tell by them that it was linked with MPI.

/// `neighbours` counts the ranks on this machine. A process that exits before it has left takes the job with it.
__attribute__((weak)) void gradc_ranks_join(int *rank, int *count, int *neighbours);
__attribute__((weak)) void gradc_ranks_leave(void);
/// Every rank gets the same result, in place.
__attribute__((weak)) void gradc_ranks_combine(void *values, int64_t count, enum gradc_combination how);
/// Copies rank 0's bytes to the others.
__attribute__((weak)) void gradc_ranks_broadcast(void *data, int64_t bytes);

#ifdef __cplusplus
}
#endif
