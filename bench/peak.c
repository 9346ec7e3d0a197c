/* Prints the float32 GFLOP/s of this machine's multiply-add units, on as many threads as its argument says. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#if defined(__AVX512F__)
enum { lanes = 16 };
#elif defined(__AVX__)
enum { lanes = 8 };
#else
enum { lanes = 4 };
#endif
/* Enough independent chains to hide the units' latency, and few enough to stay in registers. */
enum { chains = 12, steps = 20000000, trials = 15 };
typedef float Vector __attribute__((vector_size(lanes * sizeof(float))));

static volatile float factor = 0.5F, sink;

static void *multiplyAndAdd(void *unused) {
  Vector scale = (Vector){0} + factor, sums[chains];
  for (int c = 0; c < chains; ++c)
    sums[c] = scale + (float)c;
  for (int step = 0; step < steps; ++step)
#pragma GCC unroll 12
    for (int c = 0; c < chains; ++c)
      sums[c] = sums[c] * scale + scale;
  for (int c = 0; c < chains; ++c)
    for (int lane = 0; lane < lanes; ++lane)
      sink = sums[c][lane];
  return unused;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

int main(int argc, char **argv) {
  int count = argc > 1 ? atoi(argv[1]) : 1;
  pthread_t threads[count];
  double best = 0;
  for (int trial = 0; trial < trials; ++trial) {
    double start = now();
    for (int i = 0; i < count; ++i)
      pthread_create(&threads[i], NULL, multiplyAndAdd, NULL);
    for (int i = 0; i < count; ++i)
      pthread_join(threads[i], NULL);
    double rate = 2e-9 * lanes * chains * steps * count / (now() - start);
    best = rate > best ? rate : best;
  }
  printf("%.1f\n", best);
}
