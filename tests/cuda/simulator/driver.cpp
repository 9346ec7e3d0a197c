#include "tests/cuda/simulator/driver.h"

#include "tests/cuda/simulator/memory.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <functional>
#include <iostream>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

namespace simulator {

struct Function {
  const Kernel *kernel;
  unsigned maxSharedBytes = 48 << 10;
};
struct LoadedModule {
  Module code;
  std::list<Function> functions;
};
struct Graph {
  std::vector<Launch> launches;
};
struct Executable {
  /// Launches that are queued keep the graph as it was.
  std::shared_ptr<const Graph> graph;
};
struct Stream {
  int number = 0;
  std::vector<std::function<void()>> queue;
  std::optional<Graph> capture;
};

/// What the last release of the primary context destroys.
struct Context {
  Memory memory;
  std::map<uint64_t, std::vector<char>> pinned;
  std::list<LoadedModule> modules;
  Stream defaultStream;
  std::list<Stream> streams;
  std::list<Graph> graphs;
  std::list<Executable> executables;
  int users = 0, streamsMade = 0;
  bool faulted = false;
};

namespace {

std::mutex mutex;
bool initialized = false;
/// Never destroyed, as callers may use it while the process exits.
Context &gpu = *new Context;
thread_local int contextDepth = 0;
thread_local bool capturing = false;

uint64_t setting(const char *name, uint64_t usual) {
  const char *text = std::getenv(name);
  return text ? std::stoull(text) : usual;
}
int driverVersion() { return setting("SIMULATOR_VERSION", 12040); }
int architecture() { return setting("SIMULATOR_ARCHITECTURE", 90); }
uint64_t memorySize() { return setting("SIMULATOR_MEMORY", 1ULL << 30); }

void record(const std::string &line) {
  if (const char *path = std::getenv("SIMULATOR_LOG"))
    std::ofstream(path, std::ios::app) << line << '\n';
}

Result plantedResult(const std::string &call) {
  const char *planted = std::getenv("SIMULATOR_FAIL");
  const char *found = planted ? std::strstr(planted, (call + "=").c_str()) : nullptr;
  return found ? static_cast<Result>(std::stoi(found + call.size() + 1)) : success;
}

/// Ends the call with `error` unless `condition` holds.
void require(bool condition, Result error = invalidValue) {
  if (!condition)
    throw error;
}

void complain(const std::string &message) { std::cerr << "simulated GPU: " << message << '\n'; }

template <typename T>
auto find(std::list<T> &objects, const T *handle) {
  auto found = std::ranges::find_if(objects, [&](const T &object) { return &object == handle; });
  require(found != objects.end(), invalidHandle);
  return found;
}

enum class Needs { nothing, initialization, context };

template <typename Body>
Result call(Needs needs, Body body, const char *name = __builtin_FUNCTION(), std::optional<Stream *> stream = {}) {
  std::scoped_lock lock(mutex);
  try {
    record(name + (stream ? " stream=" + std::to_string(*stream ? find(gpu.streams, *stream)->number : 0) : ""));
    Result planted = plantedResult(name);
    require(planted == success, planted);
    require(needs == Needs::nothing || initialized, notInitialized);
    require(needs != Needs::context || (contextDepth > 0 && gpu.users > 0), invalidContext);
    require(needs != Needs::context || !gpu.faulted, illegalAddress);
    body();
    return success;
  } catch (Result error) {
    return error;
  } catch (const Fault &fault) {
    complain(fault.what());
    gpu.faulted = true;
    return illegalAddress;
  }
}

template <typename Body>
Result onStream(Stream *stream, Body body, const char *name = __builtin_FUNCTION()) {
  return call(Needs::context, [&] { body(stream ? *stream : gpu.defaultStream); }, name, stream);
}

void enqueue(Stream &stream, std::function<void()> work) {
  require(!stream.capture, captureUnsupported);
  stream.queue.push_back(std::move(work));
}

void finish(Stream &stream) {
  require(!stream.capture, captureUnsupported);
  for (const auto &work : std::exchange(stream.queue, {}))
    work();
}

void finishAll() {
  require(!capturing, captureUnsupported);
  for (Stream &stream : gpu.streams)
    if (!stream.capture)
      finish(stream);
  finish(gpu.defaultStream);
}

void execute(const Launch &launch) {
  record("kernel " + launch.kernel->name);
  run(launch, gpu.memory);
}

bool isPinned(uint64_t address) {
  auto after = gpu.pinned.upper_bound(address);
  return after != gpu.pinned.begin() && address - std::prev(after)->first < std::prev(after)->second.size();
}

/// Throws a Result, and leaves the reason in `log`.
Module compile(const char *ptx, std::string &log) {
  if (const char *folder = std::getenv("SIMULATOR_PTX"))
    std::ofstream(std::string(folder) + "/" + std::to_string(std::hash<std::string_view>()(ptx)) + ".ptx") << ptx;
  try {
    Module module = parse(ptx);
    // PTX 7.x came with CUDA 11.x, and 8.x with 12.x.
    int cuda = (module.version / 10 + 4) * 1000 + module.version % 10 * 10;
    log = "unsupported .version";
    require(cuda <= driverVersion(), unsupportedPtxVersion);
    log = ".target is newer than the GPU";
    require(module.architecture <= architecture(), invalidPtx);
    return module;
  } catch (const Fault &fault) {
    complain(log = fault.what());
    throw invalidPtx;
  }
}

} // namespace

Result cuInit(unsigned flags) {
  return call(Needs::nothing, [&] {
    require(flags == 0);
    initialized = true;
  });
}

Result cuDriverGetVersion(int *version) {
  return call(Needs::nothing, [&] { *version = driverVersion(); });
}

Result cuGetErrorString(Result error, const char **text) {
  *text = error == outOfMemory      ? "out of memory"
          : error == illegalAddress ? "an illegal memory access was encountered"
                                    : "an error of the simulated driver";
  return success;
}

Result cuDeviceGet(int *device, int ordinal) {
  return call(Needs::initialization, [&] {
    require(ordinal == 0, invalidDevice);
    *device = 0;
  });
}

Result cuDeviceGetName(char *name, int size, int device) {
  return call(Needs::initialization, [&] {
    require(device == 0, invalidDevice);
    std::snprintf(name, size, "Simulated GPU");
  });
}

Result cuDeviceGetAttribute(int *value, int attribute, int device) {
  constexpr int major = 75, minor = 76;
  return call(Needs::initialization, [&] {
    require(device == 0, invalidDevice);
    require(attribute == major || attribute == minor, notSupported);
    *value = attribute == major ? architecture() / 10 : architecture() % 10;
  });
}

Result cuDevicePrimaryCtxRetain(Context **context, int device) {
  return call(Needs::initialization, [&] {
    require(device == 0, invalidDevice);
    ++gpu.users;
    *context = &gpu;
  });
}

Result cuDevicePrimaryCtxRelease_v2(int device) {
  return call(Needs::initialization, [&] {
    require(device == 0, invalidDevice);
    require(gpu.users > 0, invalidContext);
    if (--gpu.users == 0)
      gpu = {};
  });
}

Result cuCtxPushCurrent_v2(Context *context) {
  return call(Needs::initialization, [&] {
    require(context == &gpu, invalidContext);
    ++contextDepth;
  });
}

Result cuCtxPopCurrent_v2(Context **context) {
  return call(Needs::initialization, [&] {
    require(contextDepth > 0, invalidContext);
    --contextDepth;
    if (context)
      *context = &gpu;
  });
}

Result cuCtxGetCurrent(Context **context) {
  return call(Needs::initialization, [&] { *context = contextDepth > 0 ? &gpu : nullptr; });
}

Result cuCtxGetDevice(int *device) {
  return call(Needs::context, [&] { *device = 0; });
}

Result cuCtxSynchronize() { return call(Needs::context, finishAll); }

Result cuModuleLoadDataEx(LoadedModule **module, const void *ptx, unsigned count, const int *options, void **values) {
  std::string log = "a planted error";
  Result result = call(Needs::context, [&] {
    *module = &gpu.modules.emplace_back(LoadedModule{compile(static_cast<const char *>(ptx), log)});
  });
  constexpr int errorLog = 5, errorLogSize = 6;
  auto position = [&](int option) { return std::find(options, options + count, option) - options; };
  if (result == invalidPtx && position(errorLog) < count && position(errorLogSize) < count)
    std::snprintf(static_cast<char *>(values[position(errorLog)]),
                  reinterpret_cast<size_t>(values[position(errorLogSize)]), "%s", log.c_str());
  return result;
}

Result cuModuleUnload(LoadedModule *module) {
  return call(Needs::context, [&] {
    auto found = find(gpu.modules, module);
    finishAll();
    gpu.modules.erase(found);
  });
}

Result cuModuleGetFunction(Function **function, LoadedModule *module, const char *name) {
  return call(Needs::context, [&] {
    const auto &kernels = find(gpu.modules, module)->code.kernels;
    require(kernels.contains(name), notFound);
    *function = &module->functions.emplace_back(Function{&kernels.at(name)});
  });
}

Result cuFuncSetAttribute(Function *function, int attribute, int value) {
  constexpr int maxDynamicShared = 8;
  return call(Needs::context, [&] {
    require(attribute == maxDynamicShared, notSupported);
    int kibibytes = architecture() == 80 ? 163 : architecture() == 90 ? 227 : 99;
    require(value >= 0 && value <= kibibytes << 10);
    function->maxSharedBytes = value;
  });
}

Result cuMemGetInfo_v2(size_t *free, size_t *total) {
  return call(Needs::context, [&] {
    *total = memorySize();
    *free = *total - std::min(*total, gpu.memory.allocated());
  });
}

Result cuMemAlloc_v2(uint64_t *address, size_t size) {
  return call(Needs::context, [&] {
    require(size > 0);
    require(!capturing, captureUnsupported);
    require(size <= memorySize() && gpu.memory.allocated() + size <= memorySize(), outOfMemory);
    *address = gpu.memory.allocate(size);
  });
}

Result cuMemFree_v2(uint64_t address) {
  return call(Needs::context, [&] {
    finishAll();
    require(gpu.memory.release(address));
  });
}

Result cuMemAllocHost_v2(void **pointer, size_t size) {
  return call(Needs::context, [&] {
    require(size > 0);
    std::vector<char> bytes(size, -1);
    *pointer = bytes.data();
    gpu.pinned[reinterpret_cast<uint64_t>(*pointer)] = std::move(bytes);
  });
}

Result cuMemFreeHost(void *pointer) {
  return call(Needs::context, [&] {
    finishAll();
    require(gpu.pinned.erase(reinterpret_cast<uint64_t>(pointer)) != 0);
  });
}

Result cuPointerGetAttributes(unsigned count, const int *attributes, void **values, uint64_t address) {
  constexpr int memoryType = 2, deviceOrdinal = 9, unknown = 0, host = 1, device = 2;
  return call(Needs::initialization, [&] {
    int type = isPinned(address) ? host : gpu.memory.find(address, 1) ? device : unknown;
    for (unsigned i = 0; i < count; ++i) {
      require(attributes[i] == memoryType || attributes[i] == deviceOrdinal, notSupported);
      *static_cast<int *>(values[i]) = attributes[i] == memoryType ? type : 0;
    }
  });
}

Result cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t size, Stream *stream) {
  return onStream(stream, [&](Stream &on) {
    require(gpu.memory.find(to, size));
    // Pageable memory is read before the call returns.
    if (isPinned(reinterpret_cast<uint64_t>(from)))
      enqueue(on, [=] { gpu.memory.write(to, from, size); });
    else
      enqueue(on, [to, staged = std::string(static_cast<const char *>(from), size)] {
        gpu.memory.write(to, staged.data(), staged.size());
      });
  });
}

Result cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t size, Stream *stream) {
  return onStream(stream, [&](Stream &on) {
    require(gpu.memory.find(from, size));
    enqueue(on, [=] { gpu.memory.read(to, from, size); });
  });
}

Result cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t size, Stream *stream) {
  return onStream(stream, [&](Stream &on) {
    require(gpu.memory.find(to, size) && gpu.memory.find(from, size));
    enqueue(on, [=] { gpu.memory.copy(to, from, size); });
  });
}

Result cuStreamCreate(Stream **stream, unsigned flags) {
  constexpr unsigned nonBlocking = 1;
  return call(Needs::context, [&] {
    require(flags == nonBlocking, notSupported);
    *stream = &gpu.streams.emplace_back(Stream{++gpu.streamsMade});
  });
}

Result cuStreamDestroy_v2(Stream *stream) {
  return onStream(stream, [&](Stream &on) {
    finish(on);
    gpu.streams.erase(find(gpu.streams, stream));
  });
}

Result cuStreamSynchronize(Stream *stream) { return onStream(stream, finish); }

Result cuLaunchKernel(Function *function, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX,
                      unsigned blockY, unsigned blockZ, unsigned sharedBytes, Stream *stream, void **arguments,
                      void **extra) {
  return onStream(stream, [&](Stream &on) {
    require(gridY == 1 && gridZ == 1 && blockY == 1 && blockZ == 1 && !extra, notSupported);
    const Kernel &kernel = *function->kernel;
    auto limit = [&](const char *what, uint64_t value, uint64_t least, uint64_t most) {
      if (value >= least && value <= most)
        return;
      complain("kernel " + kernel.name + ": " + std::to_string(value) + " " + what + " is past the driver's limit");
      throw invalidValue;
    };
    limit("blocks", gridX, 1, INT32_MAX);
    limit("threads", blockX, 1, kernel.maxThreads);
    limit("bytes of shared memory", sharedBytes, 0, function->maxSharedBytes);
    limit("bytes of parameters", kernel.parameters * sizeof(uint64_t), 0, 4096);
    Launch launch = {&kernel, gridX, blockX, sharedBytes};
    for (void *argument : std::span(arguments, kernel.parameters))
      launch.arguments.push_back(*static_cast<uint64_t *>(argument));
    if (on.capture)
      on.capture->launches.push_back(launch);
    else
      enqueue(on, [launch] { execute(launch); });
  });
}

Result cuStreamBeginCapture_v2(Stream *stream, int) {
  return onStream(stream, [&](Stream &on) {
    require(stream, captureUnsupported);
    require(!on.capture, illegalState);
    on.capture = Graph();
    capturing = true;
  });
}

Result cuStreamEndCapture(Stream *stream, Graph **graph) {
  return onStream(stream, [&](Stream &on) {
    require(on.capture && capturing, illegalState);
    *graph = &gpu.graphs.emplace_back(*std::exchange(on.capture, std::nullopt));
    capturing = false;
  });
}

Result cuGraphInstantiateWithFlags(Executable **executable, Graph *graph, unsigned long long) {
  return call(Needs::context, [&] {
    *executable = &gpu.executables.emplace_back(Executable{std::make_shared<Graph>(*find(gpu.graphs, graph))});
  });
}

Result cuGraphExecUpdate(Executable *executable, Graph *graph, void **faultyNode, int *fault) {
  return call(Needs::context, [&] {
    auto updated = std::make_shared<Graph>(*find(gpu.graphs, graph));
    constexpr int topologyChanged = 2;
    *faultyNode = nullptr;
    *fault =
        updated->launches.size() == find(gpu.executables, executable)->graph->launches.size() ? 0 : topologyChanged;
    require(*fault == 0, graphUpdateFailure);
    executable->graph = updated;
  });
}

Result cuGraphLaunch(Executable *executable, Stream *stream) {
  return onStream(stream, [&](Stream &on) {
    enqueue(on,
            [graph = find(gpu.executables, executable)->graph] { std::ranges::for_each(graph->launches, execute); });
  });
}

Result cuGraphDestroy(Graph *graph) {
  return call(Needs::context, [&] { gpu.graphs.erase(find(gpu.graphs, graph)); });
}

Result cuGraphExecDestroy(Executable *executable) {
  return call(Needs::context, [&] { gpu.executables.erase(find(gpu.executables, executable)); });
}

} // namespace simulator
