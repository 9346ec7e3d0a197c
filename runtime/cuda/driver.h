// NVIDIA's driver, which is opened at run time. It is declared here, so that building needs no CUDA toolkit.
#pragma once

#include "runtime/core/system.h"

namespace gradc::core::cuda {

using system::Size;
/// Device addresses are `char *` here. They are passed just as the driver's 64-bit integers are.
using Address = char *;
using Context = struct OpaqueContext *;
using Module = struct OpaqueModule *;
using Function = struct OpaqueFunction *;
using Stream = struct OpaqueStream *;
using Graph = struct OpaqueGraph *;
using Executable = struct OpaqueExecutable *;

enum Result : int {
  success = 0,
  noMemory = 2,
  stubLibrary = 34,
  noDevice = 100,
  unsupportedPtxVersion = 222,
};

/// CUDA 11.4, the first that has all the functions below.
constexpr int oldestDriver = 11040;

constexpr int capabilityMajor = 75, capabilityMinor = 76;
constexpr int errorLog = 5, errorLogBytes = 6;
constexpr int maxDynamicSharedBytes = 8;
constexpr int pointerMemoryType = 2, pointerDevice = 9;
constexpr unsigned nonBlockingStream = 1;
constexpr int captureThisThread = 1;

struct Whereabouts {
  enum : unsigned { ordinary, pageLocked, onDevice } memory;
  int device;
};

/// A symbol's name fixes its signature, whereas cuda.h maps a function to its newest symbol.
#define GRADC_DRIVER_FUNCTIONS(X)                                                                                      \
  X(cuInit, unsigned)                                                                                                  \
  X(cuGetErrorString, Result, const char **)                                                                           \
  X(cuDeviceGet, int *, int)                                                                                           \
  X(cuDeviceGetName, char *, int, int)                                                                                 \
  X(cuDeviceGetAttribute, int *, int, int)                                                                             \
  X(cuDevicePrimaryCtxRetain, Context *, int)                                                                          \
  X(cuDevicePrimaryCtxRelease_v2, int)                                                                                 \
  X(cuCtxGetCurrent, Context *)                                                                                        \
  X(cuCtxGetDevice, int *)                                                                                             \
  X(cuCtxPushCurrent_v2, Context)                                                                                      \
  X(cuCtxPopCurrent_v2, Context *)                                                                                     \
  X(cuCtxSynchronize, void)                                                                                            \
  X(cuModuleLoadDataEx, Module *, const void *, unsigned, const int *, void **)                                        \
  X(cuModuleUnload, Module)                                                                                            \
  X(cuModuleGetFunction, Function *, Module, const char *)                                                             \
  X(cuFuncSetAttribute, Function, int, int)                                                                            \
  X(cuMemGetInfo_v2, Size *, Size *)                                                                                   \
  X(cuMemAlloc_v2, Address *, Size)                                                                                    \
  X(cuMemFree_v2, Address)                                                                                             \
  X(cuMemAllocHost_v2, char **, Size)                                                                                  \
  X(cuMemFreeHost, void *)                                                                                             \
  X(cuMemcpyHtoDAsync_v2, Address, const void *, Size, Stream)                                                         \
  X(cuMemcpyDtoHAsync_v2, void *, Address, Size, Stream)                                                               \
  X(cuMemcpyDtoDAsync_v2, Address, Address, Size, Stream)                                                              \
  X(cuPointerGetAttributes, unsigned, const int *, void **, const void *)                                              \
  X(cuStreamCreate, Stream *, unsigned)                                                                                \
  X(cuStreamDestroy_v2, Stream)                                                                                        \
  X(cuStreamSynchronize, Stream)                                                                                       \
  X(cuStreamBeginCapture_v2, Stream, int)                                                                              \
  X(cuStreamEndCapture, Stream, Graph *)                                                                               \
  X(cuLaunchKernel, Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream, void **,   \
    void **)                                                                                                           \
  X(cuGraphInstantiateWithFlags, Executable *, Graph, unsigned long long)                                              \
  X(cuGraphExecUpdate, Executable, Graph, void **, int *)                                                              \
  X(cuGraphLaunch, Executable, Stream)                                                                                 \
  X(cuGraphDestroy, Graph)                                                                                             \
  X(cuGraphExecDestroy, Executable)

/// The driver, and one GPU's primary context. It starts as zeros.
class Driver {
public:
  /// Takes the GPU of the thread's current context, or else the first.
  void open(abi::Model *owner, int64_t architecture);
  void close();

  /// Keeps the first failure, whose message becomes the model's. `action` completes "the driver could not".
  bool check(Result result, const char *action);
  bool failed() const { return status != abi::ok; }

  Whereabouts locate(const void *pointer);

#define GRADC_DECLARE(name, ...) Result (*name)(__VA_ARGS__);
  GRADC_DRIVER_FUNCTIONS(GRADC_DECLARE)
#undef GRADC_DECLARE

  /// An abi::Status.
  int status;
  int version;
  int device;
  char deviceName[128];
  Context context;

private:
  void load();
  void chooseDevice(int64_t architecture);

  abi::Model *model;
};

} // namespace gradc::core::cuda
