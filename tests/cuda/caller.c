/* A program that uses the CUDA driver itself, beside two models. Its argument picks what it tries. */
#include "iris.h"
#include "twice.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuDevicePrimaryCtxRelease_v2(int device);
int cuCtxPushCurrent_v2(void *context);
int cuCtxPopCurrent_v2(void **context);
int cuMemAlloc_v2(float **address, size_t bytes);
int cuMemFree_v2(float *address);
int cuMemAllocHost_v2(float **pointer, size_t bytes);
int cuMemFreeHost(float *pointer);
int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes, void *stream);
int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes, void *stream);
int cuStreamCreate(void **stream, unsigned flags);
int cuStreamSynchronize(void *stream);
int cuStreamDestroy_v2(void *stream);

enum { length = 64, bytes = length * sizeof(float), nonBlocking = 1 };

static float ramp[length];
/* Room for four tensors on the GPU. */
static float *device;

static void expectRamp(const float *values, float factor) {
  for (int i = 0; i < length; ++i)
    assert(values[i] == factor * ramp[i]);
}

static void expectRampOnDevice(const float *address, float factor, void *stream) {
  float values[length];
  assert(cuMemcpyDtoHAsync_v2(values, address, bytes, stream) == 0);
  assert(cuStreamSynchronize(stream) == 0);
  expectRamp(values, factor);
}

static void tryDevicePointers(void) {
  float *a = device, *b = a + length, *c = b + length;
  twice_model *model;
  void *stream;
  assert(twice_create(&model) == 0);
  assert(cuStreamCreate(&stream, nonBlocking) == 0);
  assert(twice_set_stream(model, stream) == 0);
  assert(cuMemcpyHtoDAsync_v2(a, ramp, bytes, stream) == 0);
  for (int i = 0; i < 2; ++i)
    assert(twice_forward(model, a, b) == 0 && twice_forward(model, b, a) == 0);
  assert(twice_forward(model, a, c) == 0);
  expectRampOnDevice(c, 32, stream);
  assert(cuStreamDestroy_v2(stream) == 0);
  twice_destroy(model);
}

/* Host, page-locked and device memory in one call, and device tensors with only their element's alignment. */
static void tryMixedPointers(void) {
  float *odd = device + 1, *otherOdd = device + 2 * length + 3, *locked, y[length];
  twice_model *model;
  assert(twice_create(&model) == 0);
  assert(cuMemAllocHost_v2(&locked, bytes) == 0);
  assert(twice_forward(model, ramp, odd) == 0);
  assert(twice_forward(model, odd, otherOdd) == 0);
  assert(twice_forward(model, otherOdd, locked) == 0);
  expectRamp(locked, 8);
  assert(twice_forward(model, locked, y) == 0);
  expectRamp(y, 16);
  expectRampOnDevice(odd, 2, NULL);
  assert(cuMemFreeHost(locked) == 0);
  twice_destroy(model);
}

/* A model that met a bad target must go on exactly as one that never did. */
static void tryFailedCheck(void) {
  int64_t good[10] = {0, 1, 2}, bad[10] = {0, 1, 3};
  float losses[2], weights[2][length];
  iris_model *models[2];
  assert(iris_create(&models[0]) == 0 && iris_create(&models[1]) == 0);
  assert(cuMemcpyHtoDAsync_v2(device, ramp, bytes, NULL) == 0);
  assert(cuMemcpyHtoDAsync_v2(device + length, bad, sizeof bad, NULL) == 0);
  assert(iris_train_step(models[0], 10, device, (int64_t *)(device + length), device + 2 * length) == 1);
  assert(strstr(iris_error(models[0]), "node 'loss' (cross_entropy)"));
  assert(iris_train_step(models[0], 10, ramp, bad, losses) == 1);
  for (int i = 0; i < 2; ++i) {
    for (int step = 0; step < 2; ++step)
      assert(iris_train_step(models[i], 10, ramp, good, &losses[i]) == 0);
    assert(iris_get_state(models[i], "fc1.weight", weights[i], bytes) == 0);
  }
  assert(losses[0] == losses[1]);
  for (int i = 0; i < length; ++i)
    assert(weights[0][i] == weights[1][i]);

  assert(iris_set_state(models[0], "fc1.weight", device, bytes) == 2);
  assert(strstr(iris_error(models[0]), "must be on the host"));
  assert(iris_set_state(models[0], "fc1.weight", ramp, bytes) == 0);
  assert(iris_set_learning_rate(models[0], 0) == 0);
  assert(iris_train_step(models[0], 10, ramp, good, losses) == 0);
  assert(iris_get_state(models[0], "fc1.weight", weights[0], bytes) == 0);
  expectRamp(weights[0], 1);
  iris_destroy(models[0]);
  iris_destroy(models[1]);
}

/* Thirteen rows of a model for ten, between the host and the GPU either way, in a model that shares its weights. */
static void trySharedRows(void) {
  float expected[2][30], logits[39], *onDevice = device + 2 * length;
  iris_model *source, *model;
  assert(iris_create(&source) == 0 && iris_reset(source, 7) == 0);
  assert(iris_forward(source, 10, ramp, expected[0]) == 0 && iris_forward(source, 10, ramp + 12, expected[1]) == 0);
  assert(iris_create_shared(&model, source) == 0);
  assert(iris_reset(source, 0) == IRIS_STATUS_BAD_ARGUMENT);
  iris_destroy(source);
  assert(cuMemcpyHtoDAsync_v2(device, ramp, bytes, NULL) == 0);
  for (int i = 0; i < 4; ++i) {
    memset(logits, 0, sizeof logits);
    assert(cuMemcpyHtoDAsync_v2(onDevice, logits, sizeof logits, NULL) == 0 && cuStreamSynchronize(NULL) == 0);
    assert(iris_forward(model, 13, i & 1 ? device : ramp, i & 2 ? onDevice : logits) == 0);
    if (i & 2)
      assert(cuMemcpyDtoHAsync_v2(logits, onDevice, sizeof logits, NULL) == 0 && cuStreamSynchronize(NULL) == 0);
    for (int j = 0; j < 39; ++j)
      assert(logits[j] == (j < 30 ? expected[0][j] : expected[1][j - 9]));
  }
  assert(iris_save(model, "weights") == 0);
  iris_destroy(model);

  assert(iris_create(&model) == 0 && iris_load(model, "weights") == 0 && iris_forward(model, 1, ramp, logits) == 0);
  assert(logits[2] == expected[0][2]);
  iris_destroy(model);
}

static void tryFailedCreate(void) {
  float logits[30];
  iris_model *model;
  assert(iris_create(&model) == 3);
  assert(iris_forward(model, 10, ramp, logits) == 3);
  assert(iris_reset(model, 1) == 3);
  assert(iris_get_state(model, "fc1.weight", ramp, bytes) == 3);
  puts(iris_error(model));
  iris_destroy(model);
}

int main(int argc, char **argv) {
  void *context;
  assert(argc == 2);
  for (int i = 0; i < length; ++i)
    ramp[i] = (float)i / length;
  if (strcmp(argv[1], "create") == 0) {
    tryFailedCreate();
    return 0;
  }

  assert(cuInit(0) == 0 && cuDevicePrimaryCtxRetain(&context, 0) == 0 && cuCtxPushCurrent_v2(context) == 0);
  assert(cuMemAlloc_v2(&device, 4 * bytes) == 0);
  if (strcmp(argv[1], "device") == 0)
    tryDevicePointers();
  else if (strcmp(argv[1], "mixed") == 0)
    tryMixedPointers();
  else if (strcmp(argv[1], "rows") == 0)
    trySharedRows();
  else
    tryFailedCheck();
  assert(cuMemFree_v2(device) == 0 && cuCtxPopCurrent_v2(&context) == 0 && cuDevicePrimaryCtxRelease_v2(0) == 0);
  return 0;
}
