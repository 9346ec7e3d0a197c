// What LLVM calls on WebAssembly to divide by a constant. A module imports nothing, so it has its own.
#include "runtime/abi/abi.h"

using Wide = unsigned __int128;

static Wide multiply(Wide a, Wide b) asm("__multi3");

[[gnu::used]] static Wide multiply(Wide a, Wide b) {
  uint64_t x = a, y = b, x0 = x & UINT32_MAX, x1 = x >> 32, y0 = y & UINT32_MAX, y1 = y >> 32;
  // Volatile, or the optimiser would see a wide product in these, and call this function for it.
  volatile uint64_t first = x1 * y0 + (x0 * y0 >> 32), second = x0 * y1 + (first & UINT32_MAX);
  uint64_t high = x1 * y1 + (first >> 32) + (second >> 32);
  high += static_cast<uint64_t>(a >> 64) * y + static_cast<uint64_t>(b >> 64) * x;
  uint64_t low = x * y;
  return Wide{high} << 64 | low;
}
