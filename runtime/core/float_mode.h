// A thread's floating-point mode: how it rounds, and whether it flushes subnormals to zero.
#pragma once

#include "runtime/abi/abi.h"

namespace gradc::core {

#ifdef __aarch64__

inline uint64_t floatMode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}

inline void setFloatMode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }

#else

inline uint64_t floatMode() {
  constexpr unsigned raisedExceptions = 0x3f;
  return __builtin_ia32_stmxcsr() & ~raisedExceptions;
}

inline void setFloatMode(uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }

#endif

} // namespace gradc::core
