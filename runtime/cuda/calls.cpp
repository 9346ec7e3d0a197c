// Runs entry points on a GPU, each as one launch of a CUDA graph.
#include "runtime/cuda/gpu.h"

using namespace gradc::abi;

namespace gradc::core::cuda {
namespace {

/// Has `function` put its launches into a graph. A recording that exists gets the new addresses, which is quicker.
void record(Gpu &gpu, Recording &recording, decltype(Entry::run) function) {
  Driver &driver = gpu.driver;
  Graph graph = nullptr;
  if (driver.check(driver.cuStreamBeginCapture_v2(gpu.sideStream, captureThisThread), "record a graph")) {
    function(&gpu.frame, reinterpret_cast<void *const *>(recording.places));
    void *faultyNode = nullptr;
    int fault = 0;
    if (driver.check(driver.cuStreamEndCapture(gpu.sideStream, &graph), "record a graph"))
      driver.check(recording.graph ? driver.cuGraphExecUpdate(recording.graph, graph, &faultyNode, &fault)
                                   : driver.cuGraphInstantiateWithFlags(&recording.graph, graph, 0),
                   "prepare a graph");
  }
  if (graph)
    driver.cuGraphDestroy(graph);
  if (driver.failed() && recording.graph) {
    driver.cuGraphExecDestroy(recording.graph);
    recording.graph = nullptr;
  }
}

/// Queues `function` on the `count` tensors at `places`.
void launch(Gpu &gpu, Recordings &recordings, decltype(Entry::run) function, const Address *places, int64_t count) {
  if (gpu.driver.failed())
    return;
  auto fits = [&](const Recording &recording) {
    for (int64_t i = 0; i < count; ++i)
      if (recording.places[i] != places[i])
        return false;
    return recording.graph != nullptr;
  };
  if (!fits(recordings.both[recordings.latest]))
    recordings.latest ^= 1;
  Recording &recording = recordings.both[recordings.latest];
  if (!fits(recording)) {
    for (int64_t i = 0; i < count; ++i)
      recording.places[i] = places[i];
    record(gpu, recording, function);
  }
  if (!gpu.driver.failed())
    gpu.driver.check(gpu.driver.cuGraphLaunch(recording.graph, gpu.stream), "launch a graph");
}

/// Waits for the stream, and reports a check that failed.
bool finish(Gpu &gpu) {
  auto &failure = *reinterpret_cast<int64_t *>(gpu.pinned);
  failure = noFailure;
  if (program.checks.size > 0)
    copyOut(gpu, &failure, gpu.frame.scratch, sizeof failure);
  if (wait(gpu, gpu.stream) && failure != noFailure) {
    clearFailure(gpu);
    if (wait(gpu, gpu.stream))
      gpu.driver.status = outcome(&gpu, failure);
  }
  return !gpu.driver.failed();
}

/// How one tensor of a call gets to the kernels, or from them.
struct Route {
  enum { none, viaPinned, pageLocked, withinDevice } copy;
  char *given;
  /// Its room in page-locked memory.
  char *pinned;
  int64_t bytes;
};

/// One call's tensors. At first each is taken to be in ordinary host memory.
class Call {
public:
  static int64_t roomFor(const Entry &entry) { return entry.tensorCount() * (sizeof(Route) + sizeof(Address)); }

  /// `tensors` may be null, for no copies.
  Call(Gpu &gpu, const Entry &entry, void *const *tensors, void *room)
      : gpu(gpu), entry(entry), inputs(entry.inputs.size), count(entry.tensorCount()),
        routes(static_cast<Route *>(room)), places(reinterpret_cast<Address *>(routes + count)) {
    Address inputStart = gpu.inSecondBatch && isTrainStep(entry) ? gpu.secondBatch : gpu.staging;
    for (int64_t i = 0, offset = 0; i < count; ++i) {
      int64_t bytes = entry.tensor(i).bytes();
      places[i] = (i < inputs ? inputStart : gpu.staging) + offset;
      routes[i] = {tensors && bytes > 0 ? Route::viaPinned : Route::none,
                   tensors ? static_cast<char *>(tensors[i]) : nullptr, gpu.pinned + aligned(sizeof noFailure) + offset,
                   bytes};
      offset += aligned(bytes);
    }
  }

  /// Asks the driver where each tensor really is. Returns whether all are on the GPU.
  bool locate() {
    bool allOnDevice = true;
    for (int64_t i = 0; i < count; ++i) {
      Route &route = routes[i];
      if (route.copy == Route::none)
        continue;
      auto [memory, device] = gpu.driver.locate(route.given);
      if (memory == Whereabouts::onDevice)
        useOnDevice(i, device);
      else if (memory == Whereabouts::pageLocked)
        route.copy = Route::pageLocked;
      allOnDevice &= memory == Whereabouts::onDevice;
    }
    return allOnDevice;
  }

  void upload(Stream stream) {
    for (int64_t i = 0; i < inputs; ++i) {
      const Route &route = routes[i];
      if (gpu.driver.failed())
        return;
      if (route.copy == Route::viaPinned)
        __builtin_memcpy(route.pinned, route.given, route.bytes);
      if (route.copy == Route::withinDevice)
        copyWithin(gpu, places[i], route.given, route.bytes);
      else if (route.copy != Route::none)
        copyIn(gpu, places[i], route.copy == Route::viaPinned ? route.pinned : route.given, route.bytes, stream);
    }
  }

  void start() { launch(gpu, gpu.recordings[&entry - program.entries.items], entry.run, places, count); }

  void queueDownloads() {
    for (int64_t i = inputs; i < count; ++i) {
      const Route &route = routes[i];
      if (route.copy == Route::withinDevice)
        copyWithin(gpu, route.given, places[i], route.bytes);
      else if (route.copy != Route::none)
        copyOut(gpu, route.copy == Route::viaPinned ? route.pinned : route.given, places[i], route.bytes);
    }
  }

  void collect() {
    if (!finish(gpu))
      return;
    for (int64_t i = inputs; i < count; ++i)
      if (routes[i].copy == Route::viaPinned)
        __builtin_memcpy(routes[i].given, routes[i].pinned, routes[i].bytes);
  }

private:
  void useOnDevice(int64_t i, int device) {
    Driver &driver = gpu.driver;
    Route &route = routes[i];
    if (device != driver.device)
      driver.status = fail(&gpu, badArgument, "tensor '%' is on GPU %, but the model is on GPU %", entry.tensor(i).name,
                           device, driver.device);
    bool inPlace = reinterpret_cast<uintptr_t>(route.given) % abi::cuda::alignment == 0;
    route.copy = inPlace ? Route::none : Route::withinDevice;
    if (inPlace)
      places[i] = route.given;
  }

  Gpu &gpu;
  const Entry &entry;
  int64_t inputs, count;
  Route *routes;
  /// Where the kernels find each tensor.
  Address *places;
};

template <typename Work>
int withCall(Model *model, const Entry &entry, void *const *tensors, Work work) {
  void *room = __builtin_alloca(Call::roomFor(entry));
  return inContext(model, [&](Gpu &gpu, Driver &) {
    Call call(gpu, entry, tensors, room);
    work(gpu, call);
  });
}

} // namespace
} // namespace gradc::core::cuda

using namespace gradc::core;
using namespace gradc::core::cuda;

int device::initialize(Model *model) {
  return inContext(model, [](Gpu &gpu, Driver &) {
    clearFailure(gpu);
    copyIn(gpu, gpu.frame.state, gpu.hostState, program.stateBytes, gpu.stream);
    if (program.initialize)
      launch(gpu, gpu.recordings[program.specializations.size], program.initialize, nullptr, 0);
    finish(gpu);
  });
}

int device::call(Model *model, const Entry &entry, void *const *tensors) {
  return withCall(model, entry, tensors, [](Gpu &gpu, Call &call) {
    bool allOnDevice = call.locate();
    call.upload(gpu.stream);
    call.start();
    call.queueDownloads();
    if (!allOnDevice || program.checks.size > 0)
      call.collect();
  });
}

int device::copy(Model *model, char *to, const char *from, int64_t bytes) {
  return inContext(model, [&](Gpu &gpu, Driver &driver) {
    bool toDevice = driver.locate(to).memory == Whereabouts::onDevice;
    bool fromDevice = driver.locate(from).memory == Whereabouts::onDevice;
    if (toDevice && fromDevice)
      return copyWithin(gpu, to, const_cast<Address>(from), bytes);
    if (toDevice)
      copyIn(gpu, to, from, bytes, gpu.stream);
    else
      copyOut(gpu, to, const_cast<Address>(from), bytes);
    wait(gpu, gpu.stream);
  });
}

int gradc_upload(Model *model, int64_t entry, void *const *tensors) {
  if (isTrainStep(program.specializations[entry]))
    static_cast<Gpu *>(model)->inSecondBatch ^= true;
  return withCall(model, program.specializations[entry], tensors, [](Gpu &gpu, Call &call) {
    call.upload(gpu.sideStream);
    wait(gpu, gpu.sideStream);
  });
}

int gradc_start(Model *model, int64_t entry) {
  return withCall(model, program.specializations[entry], nullptr, [](Gpu &, Call &call) { call.start(); });
}

int gradc_finish(Model *model, int64_t entry, void *const *tensors) {
  return withCall(model, program.specializations[entry], tensors, [](Gpu &, Call &call) {
    call.queueDownloads();
    call.collect();
  });
}

void gradc_launch(Frame *frame, int64_t kernel, void *const *buffers) {
  Gpu &gpu = *static_cast<Gpu *>(reinterpret_cast<Model *>(frame));
  if (gpu.driver.failed())
    return;
  const gradc::abi::cuda::Kernel &shape = code.kernels[kernel];
  // The driver takes the address of each argument.
  auto *arguments = static_cast<void **>(__builtin_alloca(shape.buffers * sizeof(void *)));
  for (int64_t i = 0; i < shape.buffers; ++i)
    arguments[i] = static_cast<void *>(const_cast<void **>(buffers + i));
  gpu.driver.check(gpu.driver.cuLaunchKernel(gpu.functions[kernel], shape.blocks, 1, 1, shape.threads, 1, 1,
                                             shape.sharedBytes, gpu.sideStream, arguments, nullptr),
                   "launch a kernel");
}
