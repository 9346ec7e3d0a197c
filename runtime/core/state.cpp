#include "runtime/core/state.h"

namespace gradc::core {
namespace {

/// Steps are in elements.
template <int64_t size>
void copyRow(char *to, int64_t toStep, const char *from, int64_t fromStep, int64_t count) {
#pragma clang loop unroll(disable) vectorize(disable)
  for (int64_t i = 0; i < count; ++i)
    __builtin_memcpy(to + i * toStep * size, from + i * fromStep * size, size);
}

void copyRow(int64_t size, char *to, int64_t toStep, const char *from, int64_t fromStep, int64_t count) {
  if (toStep == 1 && fromStep == 1)
    __builtin_memcpy(to, from, count * size);
  else
    (size == 1   ? copyRow<1>
     : size == 2 ? copyRow<2>
     : size == 4 ? copyRow<4>
                 : copyRow<8>)(to, toStep, from, fromStep, count);
}

/// Copies to the state if `inward`, and else from it. A `denseStep` of 0 repeats one element.
[[gnu::noinline]] void copy(const abi::State &state, char *memory, char *dense, int64_t denseStep, bool inward,
                            Release release = nullptr) {
  constexpr int64_t releasedAtOnce = 4 << 20;
  char *held = dense;
  int64_t size = abi::sizeOf(state.tensor.dtype), elements = state.tensor.elements(), last = state.extents.size - 1;
  int64_t length = last < 0 ? 1 : state.extents[last], step = last < 0 ? 1 : state.strides[last];
  for (int64_t first = 0; first < elements; first += length) {
    int64_t position = 0;
    for (int64_t axis = last - 1, row = first / length; axis >= 0; row /= state.extents[axis--])
      position += row % state.extents[axis] * state.strides[axis];
    char *kept = memory + state.offset + position * size, *given = dense + first * denseStep * size;
    copyRow(size, inward ? kept : given, inward ? step : denseStep, inward ? given : kept, inward ? denseStep : step,
            length);
    if (char *end = given + length * size; release && (end - held >= releasedAtOnce || first + length == elements)) {
      release(held, end - held);
      held = end;
    }
  }
}

char *bytes(const void *data) { return static_cast<char *>(const_cast<void *>(data)); }

} // namespace

void readState(const abi::State &state, const char *memory, void *dense) {
  copy(state, bytes(memory), bytes(dense), 1, false);
}

void writeState(const abi::State &state, char *memory, const void *dense, Release release) {
  copy(state, memory, bytes(dense), 1, true, release);
}

void fillState(const abi::State &state, char *memory, const void *element) {
  copy(state, memory, bytes(element), 0, true);
}

} // namespace gradc::core
