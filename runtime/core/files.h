// State in safetensors files: a length, a JSON header of that length, then the data.
#pragma once

#include "runtime/core/model.h"
#include "runtime/formats/safetensors_header.h"

namespace gradc::core {

using formats::lengthBytes;

constexpr const char *safetensorsName(abi::DType dtype) {
  constexpr const char *names[] = {"F32", "F64", "F16", "BF16", "I8", "U8", "I16", "I32", "I64", "BOOL"};
  return names[static_cast<int64_t>(dtype)];
}

/// Whether it is in PyTorch's `state_dict`.
inline bool isWeight(const abi::State &state) { return state.role <= abi::Role::buffer; }

/// Loads `Program::weightsFile`. With a `seed`, and if the file is good, the model first restarts from that.
int loadBesideProgram(abi::Model *model, const uint64_t *seed);

/// Whether the first values of `states` are pages of a file. A packer or a huge-page remapper may have put them
/// elsewhere.
bool areMappedFromFile(const abi::List<abi::State> &states);

/// Fails with the C library's last error. `action` completes "cannot".
int failOnFile(abi::Model *model, const char *path, const char *action);

} // namespace gradc::core
