// What a model for a GPU adds to runtime/abi/abi.h, whose rules hold here too.
#pragma once

#include "runtime/abi/abi.h"

namespace gradc::abi::cuda {

/// Kernels may take each pointer in their frame and tensors to be aligned to this.
constexpr int64_t alignment = 256;

struct Kernel {
  const char *name;
  int64_t blocks;
  int64_t threads;
  int64_t sharedBytes;
  int64_t buffers;
};

struct Code {
  const char *ptx;
  /// 80 for sm_80.
  int64_t architecture;
  List<Kernel> kernels;
  /// These go this far into the scratch memory, which starts with the word that stands for `Frame::failure`.
  List<char> tables;
  int64_t tablesOffset;
};

} // namespace gradc::abi::cuda

// These are weak, so that an executable can tell by them that its model is for a GPU.
extern "C" {
/// Later work goes to `stream`, a CUstream. It is the default stream at first.
[[gnu::weak]] int gradc_set_stream(gradc::abi::Model *model, void *stream);

// A call in three steps, for host memory. `entry` is a place in `Program::specializations`. Nothing is checked.
/// Copies the inputs to the GPU. For `train_step` it may come while an earlier start is still at work.
[[gnu::weak]] int gradc_upload(gradc::abi::Model *model, int64_t entry, void *const *tensors);
/// Queues a run on the inputs that were last uploaded.
[[gnu::weak]] int gradc_start(gradc::abi::Model *model, int64_t entry);
/// Waits for all runs, and copies the outputs unless `tensors` is null.
[[gnu::weak]] int gradc_finish(gradc::abi::Model *model, int64_t entry, void *const *tensors);
}
