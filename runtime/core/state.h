// Copies between PyTorch's layout of a state tensor and the compiler's. `memory` is the start of the model's state.
#pragma once

#include "runtime/abi/abi.h"

namespace gradc::core {

void readState(const abi::State &state, const char *memory, void *dense);
/// Gives the memory of some bytes back to the system.
using Release = void (*)(const char *bytes, int64_t count);
/// What has been copied of `dense` goes to `release` as the copy goes on, so that large weights are not in memory
/// twice.
void writeState(const abi::State &state, char *memory, const void *dense, Release release = nullptr);
void fillState(const abi::State &state, char *memory, const void *element);

} // namespace gradc::core
