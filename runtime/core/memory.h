// Memory straight from the kernel: zeroed, aligned, and in huge pages where that pays.
#pragma once

#include "runtime/abi/abi.h"

namespace gradc::core {

using abi::lineBytes;
using abi::roundUp;

struct Region {
  /// Null if there was not enough memory.
  char *start;
  void *mapping;
  int64_t mappedBytes;

  static Region map(int64_t bytes);
  void unmap() const;
};

/// Gives back the whole pages among these bytes. Those of a file are read again when needed, and others become zeros.
void releasePages(const char *bytes, int64_t count);

} // namespace gradc::core
