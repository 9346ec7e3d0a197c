// Making and unmaking a model on a GPU, and copying its state.
#include "runtime/cuda/gpu.h"

using namespace gradc::abi;

namespace gradc::core::cuda {
namespace {

/// Hands out consecutive pieces of one allocation. It starts at zero to find how large that must be.
struct Pieces {
  uintptr_t next = 0;

  template <typename T = char>
  T *take(int64_t count) {
    uintptr_t start = next;
    next += aligned(count * sizeof(T));
    return reinterpret_cast<T *>(start); // NOLINT(performance-no-int-to-ptr)
  }
};

/// Returns the end. With a null `gpu` it only measures.
uintptr_t layOutHost(Gpu *gpu) {
  Pieces pieces{reinterpret_cast<uintptr_t>(gpu)};
  pieces.take<Gpu>(1);
  auto *functions = pieces.take<Function>(code.kernels.size);
  auto *recordings = pieces.take<Recordings>(program.specializations.size + 1);
  for (int64_t i = 0; i < 2 * program.specializations.size; ++i) {
    auto *places = pieces.take<Address>(program.specializations[i / 2].tensorCount());
    if (gpu)
      recordings[i / 2].both[i % 2].places = places;
  }
  char *state = pieces.take(program.stateBytes);
  if (gpu) {
    gpu->functions = functions;
    gpu->recordings = recordings;
    gpu->hostState = state;
  }
  return pieces.next;
}

int64_t stagedBytes(const List<Tensor> &tensors) {
  int64_t bytes = 0;
  for (const Tensor &tensor : tensors)
    bytes += aligned(tensor.bytes());
  return bytes;
}

int64_t stagingBytes() {
  int64_t most = 0;
  for (const Entry &entry : program.specializations)
    if (int64_t bytes = stagedBytes(entry.inputs) + stagedBytes(entry.outputs); bytes > most)
      most = bytes;
  return most;
}

/// Returns the end.
uintptr_t layOutDevice(Gpu &gpu, const Model *source) {
  Pieces pieces{reinterpret_cast<uintptr_t>(gpu.memory)};
  int64_t tablesEnd = code.tablesOffset + code.tables.size;
  gpu.frame.scratch = pieces.take(tablesEnd > program.scratchBytes ? tablesEnd : program.scratchBytes);
  gpu.frame.state = pieces.take(source ? program.ownBytes : program.stateBytes);
  gpu.frame.weights = source ? source->frame.weights : gpu.frame.state;
  gpu.frame.arena = pieces.take(program.arenaBytes);
  gpu.staging = pieces.take(stagingBytes());
  int64_t batchBytes = 0;
  for (const Entry &entry : program.specializations)
    if (isTrainStep(entry) && stagedBytes(entry.inputs) > batchBytes)
      batchBytes = stagedBytes(entry.inputs);
  gpu.secondBatch = pieces.take(batchBytes);
  return pieces.next;
}

void allocate(Gpu &gpu, Driver &driver, const Model *source) {
  Size bytes = layOutDevice(gpu, source), free = 0, total = 0;
  Result result = driver.cuMemAlloc_v2(&gpu.memory, bytes);
  if (result == noMemory && driver.cuMemGetInfo_v2(&free, &total) == success)
    driver.status = fail(&gpu, outOfMemory, "out of GPU memory: the model needs % MiB, and % has % of % MiB free",
                         (bytes + (1 << 20) - 1) >> 20, driver.deviceName, free >> 20, total >> 20);
  if (!driver.check(result, "allocate the model's memory"))
    return;
  layOutDevice(gpu, source);
  driver.check(driver.cuMemAllocHost_v2(&gpu.pinned, aligned(sizeof noFailure) + stagingBytes()),
               "allocate page-locked host memory");
}

void loadKernels(Gpu &gpu, Driver &driver) {
  char log[384] = "";
  constexpr int options[] = {errorLog, errorLogBytes};
  void *values[] = {log, reinterpret_cast<void *>(sizeof log - 1)}; // NOLINT(performance-no-int-to-ptr)
  Result result = driver.cuModuleLoadDataEx(&gpu.module, code.ptx, 2, options, values);
  if (result == unsupportedPtxVersion)
    driver.status = fail(&gpu, deviceFailed, "NVIDIA's driver is too old for the model's PTX: it has CUDA %.%%%",
                         driver.version / 1000, driver.version % 1000 / 10, log[0] ? "\n" : "", log);
  else if (result != success && log[0])
    driver.status =
        fail(&gpu, deviceFailed, "NVIDIA's driver could not compile the model's PTX (CUDA error %):\n%", result, log);
  driver.check(result, "compile the model's PTX");

  for (int64_t i = 0; i < code.kernels.size && !driver.failed(); ++i) {
    const abi::cuda::Kernel &kernel = code.kernels[i];
    if (driver.check(driver.cuModuleGetFunction(&gpu.functions[i], gpu.module, kernel.name), "find a kernel") &&
        kernel.sharedBytes > 0)
      driver.check(driver.cuFuncSetAttribute(gpu.functions[i], maxDynamicSharedBytes, kernel.sharedBytes),
                   "give a kernel its shared memory");
  }
}

void giveBack(Gpu &gpu, Driver &driver) {
  // The caller's stream may be gone by now.
  driver.cuCtxSynchronize();
  for (int64_t i = 0; i <= program.specializations.size; ++i)
    for (const Recording &recording : gpu.recordings[i].both)
      if (recording.graph)
        driver.cuGraphExecDestroy(recording.graph);
  if (gpu.sideStream)
    driver.cuStreamDestroy_v2(gpu.sideStream);
  if (gpu.pinned)
    driver.cuMemFreeHost(gpu.pinned);
  if (gpu.memory)
    driver.cuMemFree_v2(gpu.memory);
  if (gpu.module)
    driver.cuModuleUnload(gpu.module);
}

void copyOwnState(Gpu &gpu, Driver &driver, const Gpu &source) {
  if (driver.device != source.driver.device)
    driver.status = fail(&gpu, badArgument, "the source is on GPU %, but this thread uses GPU %", source.driver.device,
                         driver.device);
  // The source's work may be on any stream.
  if (!driver.failed() && driver.check(driver.cuCtxSynchronize(), "finish the source's work"))
    copyWithin(gpu, gpu.frame.state, source.frame.state, program.ownBytes);
  clearFailure(gpu);
  wait(gpu, gpu.stream);
}

Address addressOf(const Gpu &gpu, const State &state) {
  return (isOwn(&gpu, state) ? gpu.frame.state : gpu.frame.weights) + state.offset;
}

/// From the state's first element to the end of its last, with any padding between.
int64_t spanOf(const State &state) {
  if (state.tensor.elements() == 0)
    return 0;
  int64_t last = 0;
  for (int64_t axis = 0; axis < state.extents.size; ++axis)
    last += (state.extents[axis] - 1) * state.strides[axis];
  return (last + 1) * sizeOf(state.tensor.dtype);
}

} // namespace

void copyIn(Gpu &gpu, Address to, const void *from, int64_t bytes, Stream stream) {
  if (bytes > 0 && !gpu.driver.failed())
    gpu.driver.check(gpu.driver.cuMemcpyHtoDAsync_v2(to, from, bytes, stream), "copy to the GPU");
}

void copyOut(Gpu &gpu, void *to, Address from, int64_t bytes) {
  if (bytes > 0 && !gpu.driver.failed())
    gpu.driver.check(gpu.driver.cuMemcpyDtoHAsync_v2(to, from, bytes, gpu.stream), "copy from the GPU");
}

void copyWithin(Gpu &gpu, Address to, Address from, int64_t bytes) {
  if (!gpu.driver.failed())
    gpu.driver.check(gpu.driver.cuMemcpyDtoDAsync_v2(to, from, bytes, gpu.stream), "copy within the GPU");
}

bool wait(Gpu &gpu, Stream stream) {
  return gpu.driver.check(gpu.driver.cuStreamSynchronize(stream), "finish the model's work");
}

void clearFailure(Gpu &gpu) { copyIn(gpu, gpu.frame.scratch, &noFailure, sizeof noFailure, gpu.stream); }

} // namespace gradc::core::cuda

using namespace gradc::core::cuda;

namespace gradc::core::device {

int64_t hostBytes(const Program &, bool) { return layOutHost(nullptr); }

int create(Model *model, Model *source) {
  auto *gpu = static_cast<Gpu *>(model);
  layOutHost(gpu);
  gpu->frame.failure = noFailure;
  gpu->driver.open(gpu, code.architecture);
  gpu->ready = !gpu->driver.failed();
  int status = inContext(gpu, [&](Gpu &gpu, Driver &driver) {
    loadKernels(gpu, driver);
    if (!driver.failed())
      allocate(gpu, driver, source);
    if (!driver.failed() && driver.check(driver.cuStreamCreate(&gpu.sideStream, nonBlockingStream), "make a stream"))
      copyIn(gpu, gpu.frame.scratch + code.tablesOffset, code.tables.items, code.tables.size, gpu.stream);
    if (source && !driver.failed())
      copyOwnState(gpu, driver, *static_cast<Gpu *>(source));
  });
  if (status != ok) {
    release(gpu);
    gpu->driver.status = status;
  }
  return status;
}

void release(Model *model) {
  auto *gpu = static_cast<Gpu *>(model);
  inContext(gpu, giveBack);
  gpu->driver.close();
  gpu->ready = false;
}

int setThreads(Model *, int) { return ok; }

char *hostState(Model *model, bool) { return static_cast<Gpu *>(model)->hostState; }

int fetch(Model *model, const State &state) {
  return inContext(model, [&](Gpu &gpu, Driver &) {
    copyOut(gpu, gpu.hostState + state.offset, addressOf(gpu, state), spanOf(state));
    wait(gpu, gpu.stream);
  });
}

int store(Model *model, const State &state) {
  return inContext(model, [&](Gpu &gpu, Driver &) {
    copyIn(gpu, addressOf(gpu, state), gpu.hostState + state.offset, spanOf(state), gpu.stream);
    wait(gpu, gpu.stream);
  });
}

int checkOnHost(Model *model, const State &state, const void *data) {
  return inContext(model, [&](Gpu &, Driver &driver) {
    if (driver.locate(data).memory == Whereabouts::onDevice)
      driver.status =
          fail(model, badArgument, "the data for state '%' is on a GPU, and must be on the host", state.tensor.name);
  });
}

} // namespace gradc::core::device

int gradc_set_stream(Model *model, void *stream) {
  if (int status = gradc::core::refusalOf(model))
    return status;
  return inContext(model, [&](Gpu &gpu, Driver &driver) {
    // Work on the old stream has the arena until it ends.
    if (stream != gpu.stream && driver.check(driver.cuCtxSynchronize(), "finish the model's work"))
      gpu.stream = static_cast<Stream>(stream);
  });
}
