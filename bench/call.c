// Times one entry point of a model's library, as a C program calls it. The build defines ENTRY, and includes model.h.
// Each argument is the file of an input's bytes. The one output may take up to 16 MiB.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { most_bytes = 16 << 20, samples = 31 };

static double now(void) {
  struct timespec time;
  timespec_get(&time, TIME_UTC);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int compare(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int count, char **files) {
  void *tensors[3];
  for (int i = 0; i < count; ++i) {
    tensors[i] = aligned_alloc(64, most_bytes);
    if (i + 1 < count && !fread(tensors[i], 1, most_bytes, fopen(files[i + 1], "rb")))
      return 1;
  }
  double start = now(), times[samples];
  model_model *model = NULL;
  if (model_create(&model) != 0 || model_set_threads(model, 0) != 0 || ENTRY != 0)
    return 1;
  double first = now() - start;
  for (int sample = 0; sample < samples; ++sample) {
    int calls = 0;
    for (start = now(); now() - start < 0.03; ++calls)
      if (ENTRY != 0)
        return 1;
    times[sample] = (now() - start) / calls;
  }
  qsort(times, samples, sizeof *times, compare);
  printf("%g %g\n", first, times[samples / 2]);
  model_destroy(model);
}
