// From planned kernels to GPU kernels, and to the host code that launches them.
#pragma once

#include "codegen/common/loops.h"
#include "codegen/target/target_model.h"

namespace gradc::cuda {

/// The runtime core's `void (abi::Frame *, int64_t kernel, void *const *buffers)`. It puts one launch of
/// `Device::kernels[kernel]` after those before it, and copies the list of buffers.
constexpr const char *launchFunction = "gradc_launch";

/// On a GPU, `Frame::scratch` points to device memory that starts with the int64 that takes the place of
/// `Frame::failure`, and has `Device::tables` from this offset on.
constexpr int64_t tablesOffset = 256;

struct Kernel {
  std::string name;
  /// The grid, all along x.
  int64_t blocks;
  /// Dynamic shared memory. It is never more than the 99 KiB that every supported GPU can give a block.
  int64_t sharedBytes;
  /// Its parameters are this many device pointers, and nothing else.
  int64_t buffers;
};

struct Device {
  /// The entry points. They only do arithmetic on the device pointers in their frame and tensors, which are aligned to
  /// 256 bytes, and launch. They read no device memory, so one run of each can be recorded as a CUDA graph.
  Loops host;
  /// In the same dialects as the host's loops, and NVVM.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  std::vector<Kernel> kernels;
  std::string tables;
};

/// `planned` has been through every stage, for a GPU.
Device emitDevice(mlir::ModuleOp planned, const Gpu &gpu);

/// Lowers `module`, which is changed on the way.
std::string emitPtx(mlir::ModuleOp module, const Gpu &gpu);

} // namespace gradc::cuda
