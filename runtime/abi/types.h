// The words that graphs and the runtime share. They stand apart from runtime/abi/abi.h, which the graph IR has no use
// for.
#pragma once

#include <stdint.h> // NOLINT(modernize-deprecated-headers): the core is built without the C++ library

namespace gradc::abi {

enum class DType : int64_t { float32, float64, float16, bfloat16, int8, uint8, int16, int32, int64, boolean };

constexpr int64_t sizeOf(DType dtype) {
  constexpr int64_t sizes[] = {4, 8, 2, 2, 1, 1, 2, 4, 8, 1};
  return sizes[static_cast<int64_t>(dtype)];
}

constexpr const char *nameOf(DType dtype) {
  constexpr const char *names[] = {"float32", "float64", "float16", "bfloat16", "int8",
                                   "uint8",   "int16",   "int32",   "int64",    "bool"};
  return names[static_cast<int64_t>(dtype)];
}

/// What a piece of state is for. Parameters, frozen parameters and buffers make up PyTorch's `state_dict`.
enum class Role : int64_t { parameter, frozen, buffer, optimizer, random };

/// float64, one element for each parameter group.
constexpr const char *learningRateState = "optimizer.lr";
/// An int64 scalar.
constexpr const char *seedState = "random.seed";

/// The deepest nest of `State::extents`, and so the highest rank.
constexpr int64_t maxRank = 32;

/// A model's core may have no C library.
[[gnu::noinline]] inline bool isSameText(const char *a, const char *b) {
  for (; *a && *a == *b; ++a)
    ++b;
  return *a == *b;
}

} // namespace gradc::abi
