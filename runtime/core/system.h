// All that the core asks of Linux and the C library. It is declared here, so that building the core for another
// architecture needs none of that architecture's headers.
#pragma once

#include "runtime/abi/abi.h"

namespace gradc::core::system {

/// Without a system there are no threads or files, and memory is the caller's. Nothing below is then used.
#ifdef GRADC_FREESTANDING
constexpr bool hosted = false;
#else
constexpr bool hosted = true;
#endif

using Size = decltype(sizeof(0));
using Thread = unsigned long;

struct Time {
  long seconds, nanoseconds;
};

/// The start of `struct statx`, which is the same on every architecture.
struct FileStatus {
  uint32_t mask, blockBytes;
  uint64_t attributes;
  uint32_t links, user, group;
  uint16_t mode;
  uint64_t inode, bytes, rest[26];
};

constexpr int readAndWrite = 0x3, privateAndAnonymous = 0x22, adviseNotNeeded = 4, adviseHugePages = 14,
              monotonicClock = 1;
constexpr int bindNow = 2;
constexpr int capabilities = 16, moreCapabilities = 26;
constexpr int workingFolder = -100, basicStatus = 0x7ff, fileKind = 0170000, regularFile = 0100000, fromStart = 0;
constexpr int longestPath = 4096, nameTooLong = 36, tooManyLinks = 40;
constexpr int futexWait = 128, futexWake = 129;
#ifdef __aarch64__
constexpr long futexCall = 98;
#else
constexpr long futexCall = 202;
#endif

void *mmap(void *address, Size bytes, int protection, int flags, int file, long offset) asm("mmap");
int munmap(void *address, Size bytes) asm("munmap");
int madvise(void *address, Size bytes, int advice) asm("madvise");
int pthread_create(Thread *thread, const void *attributes, void *(*body)(void *), void *argument) asm("pthread_create");
int pthread_join(Thread thread, void **result) asm("pthread_join");
int sched_getaffinity(int process, Size bytes, void *mask) asm("sched_getaffinity");
int sched_yield() asm("sched_yield");
int clock_gettime(int clock, Time *time) asm("clock_gettime");
long syscall(long number, ...) asm("syscall");
void *dlopen(const char *name, int flags) asm("dlopen");
void *dlsym(void *library, const char *name) asm("dlsym");
const char *dlerror() asm("dlerror");
unsigned long getauxval(unsigned long kind) asm("getauxval");
int getpid() asm("getpid");
int *lastError() asm("__errno_location");
const char *strerror(int error) asm("strerror");
char *strrchr(const char *text, int character) asm("strrchr");
int snprintf(char *buffer, Size bytes, const char *format, ...) asm("snprintf");
long readlink(const char *path, char *target, Size bytes) asm("readlink");
int statx(int folder, const char *path, int flags, unsigned mask, FileStatus *status) asm("statx");
int rename(const char *from, const char *to) asm("rename");
int unlink(const char *path) asm("unlink");
void *fopen(const char *path, const char *mode) asm("fopen");
int fscanf(void *file, const char *format, ...) asm("fscanf");
Size fread(void *data, Size size, Size count, void *file) asm("fread");
Size fwrite(const void *data, Size size, Size count, void *file) asm("fwrite");
int fprintf(void *file, const char *format, ...) asm("fprintf");
long ftell(void *file) asm("ftell");
int fseek(void *file, long offset, int whence) asm("fseek");
int fflush(void *file) asm("fflush");
int ferror(void *file) asm("ferror");
int fileno(void *file) asm("fileno");
int fchmod(int descriptor, unsigned mode) asm("fchmod");
int fsync(int descriptor) asm("fsync");
int fclose(void *file) asm("fclose");

inline int64_t nanoseconds() {
  Time time;
  clock_gettime(monotonicClock, &time);
  return time.seconds * 1'000'000'000 + time.nanoseconds;
}

} // namespace gradc::core::system
