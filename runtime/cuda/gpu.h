// A model on a GPU.
#pragma once

#include "runtime/core/model.h"
#include "runtime/cuda/abi.h"
#include "runtime/cuda/driver.h"

/// The compiler defines this.
extern "C" [[gnu::visibility("hidden")]] const gradc::abi::cuda::Code gradc_cuda_code;

namespace gradc::core::cuda {

inline constexpr const abi::cuda::Code &code = gradc_cuda_code;

/// An entry point as a CUDA graph, and the addresses of the tensors that it was recorded with.
struct Recording {
  Executable graph;
  Address *places;
};

/// Two are kept, so that a caller can go to and fro between two sets of buffers.
struct Recordings {
  Recording both[2];
  int latest;
};

/// Its region also holds its arrays and the host's copy of the state. The frame's pointers are the GPU's.
struct Gpu : abi::Model {
  Driver driver;
  /// False if it could not be created. It then keeps that message, and every use of the GPU fails.
  bool ready;
  Module module;
  /// One for each of `Code::kernels`.
  Function *functions;
  /// One for each of `Program::specializations`, and a last one for `Program::initialize`.
  Recordings *recordings;
  char *hostState;

  /// Where the work goes.
  Stream stream;
  /// The model's own, for recording and for uploads that overlap with work.
  Stream sideStream;

  /// The one allocation on the GPU.
  Address memory;
  /// Room there for all of an entry point's tensors, and then for a second batch of `train_step`'s inputs.
  Address staging, secondBatch;
  bool inSecondBatch;
  /// Page-locked host memory for the word that tells of a failed check, and then for what mirrors `staging`.
  char *pinned;
};

constexpr int64_t aligned(int64_t bytes) { return roundUp(bytes, abi::cuda::alignment); }

inline bool isTrainStep(const abi::Entry &entry) { return abi::isSameText(entry.name, "train_step"); }

/// Does `work(gpu, driver)` in the model's context, and gives the thread its own back. Returns an abi::Status.
template <typename Work>
int inContext(abi::Model *model, Work work) {
  Gpu &gpu = *static_cast<Gpu *>(model);
  Driver &driver = gpu.driver;
  if (!gpu.ready)
    return driver.status;
  driver.status = abi::ok;
  if (driver.check(driver.cuCtxPushCurrent_v2(driver.context), "enter the GPU's context")) {
    work(gpu, driver);
    Context left = nullptr;
    driver.cuCtxPopCurrent_v2(&left);
  }
  return driver.status;
}

/// These queue a copy, unless something has failed.
void copyIn(Gpu &gpu, Address to, const void *from, int64_t bytes, Stream stream);
void copyOut(Gpu &gpu, void *to, Address from, int64_t bytes);
void copyWithin(Gpu &gpu, Address to, Address from, int64_t bytes);
bool wait(Gpu &gpu, Stream stream);
/// Kernels only ever lower the failure word, so it needs setting just at first and after a failure.
void clearFailure(Gpu &gpu);

} // namespace gradc::core::cuda

/// Adds one launch to the graph that is being recorded.
extern "C" void gradc_launch(gradc::abi::Frame *frame, int64_t kernel, void *const *buffers);
