// Memory straight from the kernel: zeroed, aligned, and in huge pages where that pays.
#pragma once

#include "runtime/abi.h"

namespace gradc::core {

/// Processors fetch cache lines in pairs, so what two threads write is kept this far apart.
constexpr int64_t lineBytes = 128;

constexpr int64_t roundUp(int64_t bytes, int64_t unit = lineBytes) { return (bytes + unit - 1) / unit * unit; }

struct Region {
  /// Null if there was not enough memory.
  char *start;
  void *mapping;
  int64_t mappedBytes;

  static Region map(int64_t bytes);
  void unmap() const;
};

} // namespace gradc::core
