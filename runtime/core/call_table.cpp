#include "runtime/core/pool.h"

using namespace gradc::abi;

void gradc_parallel_table(Frame *frame, void *const *tensors, void *const *pointers, void **list,
                          const TableCall *calls, int64_t count, void (*probe)(const char *), const char *facts) {
  const auto *buffer = reinterpret_cast<const TableBuffer *>(calls + count);
  for (const TableCall &call : List<TableCall>{calls, count}) {
    if (probe)
      probe(facts + call.facts);
    for (int64_t i = 0; i < call.buffers; ++i, ++buffer)
      list[i] =
          static_cast<char *>(buffer->base < 0 ? tensors[~buffer->base] : pointers[buffer->base]) + buffer->offset;
    auto kernel = reinterpret_cast<Kernel>(pointers[call.kernel]);
    if (call.tasks == 1)
      kernel(list, frame->scratch, 0, 1);
    else
      gradc_parallel(frame, kernel, list, call.tasks);
  }
}
