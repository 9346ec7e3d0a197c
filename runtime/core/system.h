// All that the core asks of Linux and the C library. It is declared here, so that building the core for another
// architecture needs none of that architecture's headers.
#pragma once

#include "runtime/abi.h"

namespace gradc::core::system {

using Size = decltype(sizeof(0));
using Thread = unsigned long;

struct Time {
  long seconds, nanoseconds;
};

constexpr int readAndWrite = 0x3, privateAndAnonymous = 0x22, adviseHugePages = 14, monotonicClock = 1;
constexpr int bindNow = 2;
constexpr int futexWait = 128, futexWake = 129;
#ifdef __aarch64__
constexpr long futexCall = 98;
#else
constexpr long futexCall = 202;
#endif

void *mmap(void *address, Size bytes, int protection, int flags, int file, long offset) asm("mmap");
int munmap(void *address, Size bytes) asm("munmap");
int madvise(void *address, Size bytes, int advice) asm("madvise");
int startThread(Thread *thread, const void *attributes, void *(*body)(void *), void *argument) asm("pthread_create");
int joinThread(Thread thread, void **result) asm("pthread_join");
int affinity(int process, Size bytes, void *mask) asm("sched_getaffinity");
int yield() asm("sched_yield");
int now(int clock, Time *time) asm("clock_gettime");
long call(long number, ...) asm("syscall");
void *openLibrary(const char *name, int flags) asm("dlopen");
void *findSymbol(void *library, const char *name) asm("dlsym");
const char *libraryError() asm("dlerror");
int compare(const char *a, const char *b) asm("strcmp");
int print(char *buffer, Size bytes, const char *format, __builtin_va_list arguments) asm("vsnprintf");
void *openFile(const char *path, const char *mode) asm("fopen");
int scan(void *file, const char *format, ...) asm("fscanf");
int closeFile(void *file) asm("fclose");

inline int64_t nanoseconds() {
  Time time;
  now(monotonicClock, &time);
  return time.seconds * 1'000'000'000 + time.nanoseconds;
}

} // namespace gradc::core::system
