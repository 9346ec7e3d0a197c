// Copies between PyTorch's layout of a state tensor and the compiler's. `memory` is the start of the model's state.
#pragma once

#include "runtime/abi/abi.h"

namespace gradc::core {

void readState(const abi::State &state, const char *memory, void *dense);
void writeState(const abi::State &state, char *memory, const void *dense);
void fillState(const abi::State &state, char *memory, const void *element);

} // namespace gradc::core
