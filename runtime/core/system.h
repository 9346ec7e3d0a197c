// All that the core asks of Linux and the C library. It is declared here, so that building the core for another
// architecture needs none of that architecture's headers.
#pragma once

#include "runtime/abi.h"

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

constexpr int readAndWrite = 0x3, privateAndAnonymous = 0x22, adviseHugePages = 14, monotonicClock = 1;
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
int startThread(Thread *thread, const void *attributes, void *(*body)(void *), void *argument) asm("pthread_create");
int joinThread(Thread thread, void **result) asm("pthread_join");
int affinity(int process, Size bytes, void *mask) asm("sched_getaffinity");
int yield() asm("sched_yield");
int now(int clock, Time *time) asm("clock_gettime");
long call(long number, ...) asm("syscall");
void *openLibrary(const char *name, int flags) asm("dlopen");
void *findSymbol(void *library, const char *name) asm("dlsym");
const char *libraryError() asm("dlerror");
unsigned long auxiliaryValue(unsigned long kind) asm("getauxval");
int processId() asm("getpid");
int *lastError() asm("__errno_location");
const char *describeError(int error) asm("strerror");
char *findLast(const char *text, int character) asm("strrchr");
int print(char *buffer, Size bytes, const char *format, ...) asm("snprintf");
long readLink(const char *path, char *target, Size bytes) asm("readlink");
int statusOf(int folder, const char *path, int flags, unsigned mask, FileStatus *status) asm("statx");
int renameFile(const char *from, const char *to) asm("rename");
int removeFile(const char *path) asm("unlink");
void *openFile(const char *path, const char *mode) asm("fopen");
int scan(void *file, const char *format, ...) asm("fscanf");
Size read(void *data, Size size, Size count, void *file) asm("fread");
Size write(const void *data, Size size, Size count, void *file) asm("fwrite");
int printTo(void *file, const char *format, ...) asm("fprintf");
long tell(void *file) asm("ftell");
int seek(void *file, long offset, int whence) asm("fseek");
int flush(void *file) asm("fflush");
int hasFailed(void *file) asm("ferror");
int descriptorOf(void *file) asm("fileno");
int setMode(int descriptor, unsigned mode) asm("fchmod");
int sync(int descriptor) asm("fsync");
int closeFile(void *file) asm("fclose");

inline int64_t nanoseconds() {
  Time time;
  now(monotonicClock, &time);
  return time.seconds * 1'000'000'000 + time.nanoseconds;
}

} // namespace gradc::core::system
