#include "runtime/cuda/driver.h"

#include "runtime/core/model.h"

using namespace gradc::abi;

namespace gradc::core::cuda {

void Driver::open(Model *owner, int64_t architecture) {
  model = owner;
  load();
  if (failed())
    return;
  Result started = cuInit(0);
  if (started == noDevice)
    status = fail(model, deviceFailed, "NVIDIA's driver finds no GPU; see nvidia-smi and CUDA_VISIBLE_DEVICES");
  else if (check(started, "start"))
    chooseDevice(architecture);
  if (!failed())
    check(cuDevicePrimaryCtxRetain(&context, device), "open the GPU");
}

void Driver::close() {
  if (context)
    cuDevicePrimaryCtxRelease_v2(device);
  context = nullptr;
}

/// The library is never closed, as the driver starts threads of its own.
void Driver::load() {
  void *library = system::dlopen("libcuda.so.1", system::bindNow);
  if (!library) {
    status = fail(model, deviceFailed, "the model is compiled for a GPU, but there is no NVIDIA driver (%)",
                  system::dlerror());
    return;
  }
  const char *missing = nullptr;
  auto find = [&]<typename Pointer>(Pointer &function, const char *name) {
    function = reinterpret_cast<Pointer>(system::dlsym(library, name));
    if (!function)
      missing = name;
  };
  Result (*getVersion)(int *) = nullptr;
  find(getVersion, "cuDriverGetVersion");
#define GRADC_FIND(name, ...) find(name, #name);
  GRADC_DRIVER_FUNCTIONS(GRADC_FIND)
#undef GRADC_FIND

  if ((getVersion && getVersion(&version) == stubLibrary) || (cuInit && cuInit(0) == stubLibrary))
    status = fail(model, deviceFailed,
                  "libcuda.so.1 is the CUDA toolkit's stub, not NVIDIA's driver; take its folder off LD_LIBRARY_PATH");
  else if (version > 0 && version < oldestDriver)
    status = fail(model, deviceFailed, "NVIDIA's driver is too old: it has CUDA %.%, and the model needs %.%",
                  version / 1000, version % 1000 / 10, oldestDriver / 1000, oldestDriver % 1000 / 10);
  else if (missing)
    status = fail(model, deviceFailed, "libcuda.so.1 is not a driver that the model can use: it lacks %", missing);
}

void Driver::chooseDevice(int64_t architecture) {
  int major = 0, minor = 0;
  Context current = nullptr;
  if (check(cuCtxGetCurrent(&current), "find a GPU") &&
      check(current ? cuCtxGetDevice(&device) : cuDeviceGet(&device, 0), "find a GPU") &&
      check(cuDeviceGetName(deviceName, sizeof deviceName, device), "name the GPU") &&
      check(cuDeviceGetAttribute(&major, capabilityMajor, device), "describe the GPU") &&
      check(cuDeviceGetAttribute(&minor, capabilityMinor, device), "describe the GPU") &&
      major * 10 + minor < architecture)
    status = fail(model, deviceFailed, "the GPU is too old: % is sm_%%, and the model is compiled for sm_%", deviceName,
                  major, minor, architecture);
}

Whereabouts Driver::locate(const void *pointer) {
  Whereabouts found{};
  constexpr int attributes[] = {pointerMemoryType, pointerDevice};
  void *values[] = {&found.memory, &found.device};
  check(cuPointerGetAttributes(2, attributes, values, pointer), "tell where a tensor is");
  return found;
}

bool Driver::check(Result result, const char *action) {
  if (result != success && !failed()) {
    const char *reason = nullptr;
    cuGetErrorString(result, &reason);
    status = fail(model, result == noMemory ? outOfMemory : deviceFailed,
                  "NVIDIA's driver could not %: % (CUDA error %)", action, reason ? reason : "no reason", result);
  }
  return !failed();
}

} // namespace gradc::core::cuda
