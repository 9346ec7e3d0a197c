// The part of NVIDIA's driver API that gradc's runtime calls, for one simulated GPU.
//
// Work on a stream runs only when something waits for that stream, so a missing wait shows. A kernel's fault is printed
// to standard error, and fails every later call with error 700. These environment variables change it:
//   SIMULATOR_FAIL          calls that fail, and their errors: "cuInit=100,cuGraphLaunch=719"
//   SIMULATOR_VERSION       the driver's CUDA version; 12040 is 12.4
//   SIMULATOR_ARCHITECTURE  the compute capability; 90 is 9.0
//   SIMULATOR_MEMORY        the GPU's memory, in bytes
//   SIMULATOR_LOG           a file that gains a line for each call: its name, and "stream=N" if it takes a stream
//                           (0 is the default one). Each kernel that runs adds "kernel NAME".
//   SIMULATOR_PTX           a folder that gains a file for each module loaded
#pragma once

#include <cstddef>
#include <cstdint>

namespace simulator {

enum Result : int {
  success = 0,
  invalidValue = 1,
  outOfMemory = 2,
  notInitialized = 3,
  invalidDevice = 101,
  invalidContext = 201,
  invalidPtx = 218,
  unsupportedPtxVersion = 222,
  invalidHandle = 400,
  illegalState = 401,
  notFound = 500,
  illegalAddress = 700,
  notSupported = 801,
  captureUnsupported = 900,
  graphUpdateFailure = 910,
};

struct Context;
struct LoadedModule;
struct Function;
struct Stream;
struct Graph;
struct Executable;

#pragma GCC visibility push(default)
extern "C" {
Result cuInit(unsigned flags);
Result cuDriverGetVersion(int *version);
Result cuGetErrorString(Result error, const char **text);
Result cuDeviceGet(int *device, int ordinal);
Result cuDeviceGetName(char *name, int size, int device);
Result cuDeviceGetAttribute(int *value, int attribute, int device);

Result cuDevicePrimaryCtxRetain(Context **context, int device);
Result cuDevicePrimaryCtxRelease_v2(int device);
Result cuCtxPushCurrent_v2(Context *context);
Result cuCtxPopCurrent_v2(Context **context);
Result cuCtxGetCurrent(Context **context);
Result cuCtxGetDevice(int *device);
Result cuCtxSynchronize();

Result cuModuleLoadDataEx(LoadedModule **module, const void *ptx, unsigned count, const int *options, void **values);
Result cuModuleUnload(LoadedModule *module);
Result cuModuleGetFunction(Function **function, LoadedModule *module, const char *name);
Result cuFuncSetAttribute(Function *function, int attribute, int value);

Result cuMemGetInfo_v2(size_t *free, size_t *total);
Result cuMemAlloc_v2(uint64_t *address, size_t size);
Result cuMemFree_v2(uint64_t address);
Result cuMemAllocHost_v2(void **pointer, size_t size);
Result cuMemFreeHost(void *pointer);
Result cuPointerGetAttributes(unsigned count, const int *attributes, void **values, uint64_t address);
Result cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t size, Stream *stream);
Result cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t size, Stream *stream);
Result cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t size, Stream *stream);

Result cuStreamCreate(Stream **stream, unsigned flags);
Result cuStreamDestroy_v2(Stream *stream);
Result cuStreamSynchronize(Stream *stream);
Result cuLaunchKernel(Function *function, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX,
                      unsigned blockY, unsigned blockZ, unsigned sharedBytes, Stream *stream, void **arguments,
                      void **extra);

Result cuStreamBeginCapture_v2(Stream *stream, int mode);
Result cuStreamEndCapture(Stream *stream, Graph **graph);
Result cuGraphInstantiateWithFlags(Executable **executable, Graph *graph, unsigned long long flags);
Result cuGraphExecUpdate(Executable *executable, Graph *graph, void **faultyNode, int *fault);
Result cuGraphLaunch(Executable *executable, Stream *stream);
Result cuGraphDestroy(Graph *graph);
Result cuGraphExecDestroy(Executable *executable);
}
#pragma GCC visibility pop

} // namespace simulator
