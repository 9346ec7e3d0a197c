/* Scenes for test_library.py, which builds them against its model "net". The first argument names one. */
#define _GNU_SOURCE
#include "net.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define REQUIRE(holds) ((holds) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #holds), exit(1)))
#define SUCCEEDS(call) REQUIRE((call) == NET_STATUS_OK)

enum { batch = NET_DIM_BATCH, calls = 20 };
static float x[NET_IN_X_ELEMENTS], logits[NET_OUT_LOGITS_ELEMENTS], loss;
static int64_t target[NET_IN_TARGET_ELEMENTS];

static void call_everything(net_model *model) {
  for (int i = 0; i < calls; ++i) {
    SUCCEEDS(net_train_step(model, batch, x, target, &loss));
    SUCCEEDS(net_forward(model, batch, x, logits));
    SUCCEEDS(net_forward(model, 3, x, logits));
    REQUIRE(net_forward(model, batch, x, x) == NET_STATUS_BAD_ARGUMENT);
  }
}

#ifdef COUNTING
/* These take the place of the C library's, for the library and for the C library itself. */
static int allocations, threads;
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t),
    *__libc_memalign(size_t, size_t);
void *malloc(size_t bytes) { return ++allocations, __libc_malloc(bytes); }
void *calloc(size_t count, size_t bytes) { return ++allocations, __libc_calloc(count, bytes); }
void *realloc(void *old, size_t bytes) { return ++allocations, __libc_realloc(old, bytes); }
void *aligned_alloc(size_t alignment, size_t bytes) { return ++allocations, __libc_memalign(alignment, bytes); }
int posix_memalign(void **to, size_t alignment, size_t bytes) { return !(*to = aligned_alloc(alignment, bytes)); }
void *mmap(void *at, size_t bytes, int protection, int flags, int file, off_t offset) {
  return ++allocations, mmap64(at, bytes, protection, flags, file, offset);
}
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *), void *argument) {
  int (*real)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
  *(void **)&real = dlsym(RTLD_NEXT, "pthread_create");
  return ++threads, real(thread, attributes, body, argument);
}

static void quiet(void) {
  static char memory[NET_MODEL_BYTES];
  net_model *model;
  allocations = 0;
  SUCCEEDS(net_init(&model, memory, sizeof memory));
  call_everything(model);
  SUCCEEDS(net_reset(model, 1));
  net_destroy(model);
  REQUIRE(allocations == 0);

  SUCCEEDS(net_create(&model));
  call_everything(model);
  REQUIRE(allocations == 1 && threads == 0);
  SUCCEEDS(net_set_threads(model, 0));
  int other_processors = threads;
  threads = 0;
  SUCCEEDS(net_set_threads(model, 300));
  REQUIRE(threads == other_processors);
  allocations = 0;
  call_everything(model);
  REQUIRE(allocations == 0 && threads == other_processors);
  net_destroy(model);
}

/* It ends `gap` bytes before a page that cannot be touched. */
static void *copy_before_guard(const void *data, size_t bytes, size_t gap) {
  size_t room = 1 << 20;
  char *pages = mmap(NULL, 2 * room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(mprotect(pages + room, room, PROT_NONE) == 0);
  return memcpy(pages + room - gap - bytes, data, bytes);
}

static void unaligned(void) {
  net_model *model, *twin;
  SUCCEEDS(net_create(&model));
  SUCCEEDS(net_create(&twin));
  for (size_t gap = 0; gap < 16; ++gap) {
    float *own_x = copy_before_guard(x, sizeof x, 4 * gap), *own_loss = copy_before_guard(&loss, 4, 4 * gap);
    float *own_logits = copy_before_guard(logits, sizeof logits, 4 * gap);
    SUCCEEDS(net_train_step(model, batch, own_x, copy_before_guard(target, sizeof target, 8 * gap), own_loss));
    SUCCEEDS(net_forward(model, batch, own_x, own_logits));
    SUCCEEDS(net_train_step(twin, batch, x, target, &loss));
    SUCCEEDS(net_forward(twin, batch, x, logits));
    REQUIRE(*own_loss == loss && memcmp(own_logits, logits, sizeof logits) == 0);
  }
}

static void constants(void) {
  static float weight[NET_STATE_LOGITS_WEIGHT_ELEMENTS];
  const int shape[NET_STATE_LOGITS_WEIGHT_RANK] = NET_STATE_LOGITS_WEIGHT_SHAPE;
  net_model *model;
  SUCCEEDS(net_create(&model));
  SUCCEEDS(net_get_state(model, NET_STATE_LOGITS_WEIGHT_NAME, weight, NET_STATE_LOGITS_WEIGHT_BYTES));
  REQUIRE(sizeof weight == NET_STATE_LOGITS_WEIGHT_BYTES && shape[0] == 11 && shape[1] == 203);
  REQUIRE(strcmp(NET_IN_TARGET_DTYPE, "int64") == 0 && sizeof target == NET_IN_TARGET_BYTES && batch == 67);
  REQUIRE(NET_OUT_LOSS_RANK == 0 && NET_OUT_LOSS_ELEMENTS == 1);
  target[0] = 11;
  REQUIRE(net_train_step(model, batch, x, target, &loss) == NET_STATUS_CHECK_FAILED);
  REQUIRE(net_load(model, "absent") == NET_STATUS_FILE_FAILED);
}

static void full(void) {
  const struct rlimit limit = {10000, 10000};
  net_model *model;
  SUCCEEDS(net_create(&model));
  signal(SIGXFSZ, SIG_IGN);
  REQUIRE(setrlimit(RLIMIT_FSIZE, &limit) == 0);
  REQUIRE(net_save(model, "weights") == NET_STATUS_FILE_FAILED);
  puts(net_error(model));
}

static const struct {
  const char *name;
  void (*play)(void);
} scenes[] = {{"quiet", quiet}, {"unaligned", unaligned}, {"constants", constants}, {"full", full}};

#else
/* The sanitizer turns each atomic operation into a call, and a lock cannot be made without one of these. */
static __thread int atomics;
#define COUNT(type, name, parameters, arguments)                                                                       \
  type __real___tsan_atomic##name parameters;                                                                          \
  type __wrap___tsan_atomic##name parameters { return ++atomics, __real___tsan_atomic##name arguments; }
COUNT(int, 32_exchange, (int *at, int value, int order), (at, value, order))
COUNT(int, 32_fetch_add, (int *at, int value, int order), (at, value, order))
COUNT(long, 64_compare_exchange_val, (long *at, long old, long value, int order, int failure),
      (at, old, value, order, failure))

static void lockless(void) {
  net_model *model, *sharer;
  SUCCEEDS(net_create(&model));
  call_everything(model);
  REQUIRE(atomics == 0);
  SUCCEEDS(net_create_shared(&sharer, model));
  REQUIRE(atomics > 0);
  atomics = 0;
  SUCCEEDS(net_forward(sharer, batch, x, logits));
  REQUIRE(atomics == 0);
}

static net_model *source;
static pthread_barrier_t all_made;

static void expect_logits(net_model *model) {
  float own[NET_OUT_LOGITS_ELEMENTS];
  for (int i = 0; i < 3; ++i) {
    SUCCEEDS(net_forward(model, batch - i, x, own));
    REQUIRE(memcmp(own, logits, sizeof own / batch * (batch - i)) == 0);
  }
}

/* Each thread has a model that shares weights, and one that it trains. Every other one gives them threads too. */
static void *serve(void *number) {
  net_model *sharer, *own;
  float own_loss;
  SUCCEEDS(net_create_shared(&sharer, source));
  pthread_barrier_wait(&all_made);
  SUCCEEDS(net_create(&own));
  SUCCEEDS(net_set_threads(sharer, 1 + (size_t)number % 2));
  SUCCEEDS(net_set_threads(own, 1 + (size_t)number % 2));
  expect_logits(sharer);
  SUCCEEDS(net_train_step(own, batch, x, target, &own_loss));
  REQUIRE(own_loss == loss);
  net_destroy(sharer);
  net_destroy(own);
  return NULL;
}

static void many(void) {
  enum { count = 4 };
  pthread_t threads[count];
  net_model *twin;
  SUCCEEDS(net_create(&twin));
  SUCCEEDS(net_forward(twin, batch, x, logits));
  SUCCEEDS(net_train_step(twin, batch, x, target, &loss));
  SUCCEEDS(net_create(&source));
  pthread_barrier_init(&all_made, NULL, count + 1);
  for (size_t i = 0; i < count; ++i)
    pthread_create(&threads[i], NULL, serve, (void *)i);
  pthread_barrier_wait(&all_made);
  expect_logits(source);
  net_destroy(source);
  for (size_t i = 0; i < count; ++i)
    pthread_join(threads[i], NULL);
}

static void *use_source(void *unused) {
  float own[NET_OUT_LOGITS_ELEMENTS];
  net_forward(source, batch, x, own);
  return unused;
}

/* One model in two threads, which the header forbids. */
static void race(void) {
  pthread_t thread;
  SUCCEEDS(net_create(&source));
  pthread_create(&thread, NULL, use_source, NULL);
  use_source(NULL);
  pthread_join(thread, NULL);
}

static const struct {
  const char *name;
  void (*play)(void);
} scenes[] = {{"lockless", lockless}, {"many", many}, {"race", race}};
#endif

int main(int argc, char **argv) {
  for (int i = 0; i < NET_IN_X_ELEMENTS; ++i)
    x[i] = (float)(i * 37 % 101) / 50 - 1;
  for (int i = 0; i < batch; ++i)
    target[i] = i % 11;
  for (size_t i = 0; argc == 2 && i < sizeof scenes / sizeof *scenes; ++i)
    if (strcmp(argv[1], scenes[i].name) == 0)
      return scenes[i].play(), 0;
  return 2;
}
