// Runs a model called `gradc` on any target. The file "request" holds a number of training steps, whether guard pages
// follow tensors or precede them, and then every input of the graph. The file "reply" gets the outputs, or after
// training the state, or else an error's text.
#include "runtime/abi/abi.h"

// glibc has these, picolibc has them through QEMU's semihosting, and driver.mjs gives them to WebAssembly.
extern "C" {
int open(const char *path, int flags, ...);
long read(int file, void *data, unsigned long bytes);
long write(int file, const void *data, unsigned long bytes);
int mprotect(void *start, unsigned long bytes, int access);
}

using namespace gradc::abi;

namespace {

constexpr int readOnly = 0, readAndWrite = 2;
#ifdef GUARD_PAGES
alignas(4096) char memory[64 << 20];
#else
char memory[12 << 20];
#endif
char *top = memory;
int reply;

char *take(int64_t bytes) {
  char *start = top + -reinterpret_cast<uintptr_t>(top) % 8;
  top = start + bytes;
  if (bytes > sizeof memory || top > memory + sizeof memory)
    __builtin_trap();
  return start;
}

/// With GUARD_PAGES, a tensor starts or ends at a page that cannot be touched.
char *takeTensor(int64_t bytes, bool guardsEnd) {
#ifdef GUARD_PAGES
  constexpr int64_t page = 4096;
  take(-reinterpret_cast<uintptr_t>(take(0)) % page);
  char *before = take(page), *start = take(roundUp(bytes, page)), *after = take(page);
  if (mprotect(before, page, 0) != 0 || mprotect(after, page, 0) != 0)
    __builtin_trap();
  return guardsEnd ? after - bytes : start;
#else
  return take(bytes);
#endif
}

bool isSame(const char *a, const char *b) { return *a == *b && (!*a || isSame(a + 1, b + 1)); }

void sendText(const char *text) {
  do
    write(reply, text, 1);
  while (*text++);
}

void send(const Tensor &tensor, const void *data) {
  sendText(tensor.name);
  sendText(nameOf(tensor.dtype));
  const int64_t sizes[] = {tensor.shape.size, tensor.bytes()};
  write(reply, sizes, sizeof sizes);
  write(reply, tensor.shape.items, tensor.shape.size * sizeof(int64_t));
  write(reply, data, tensor.bytes());
}

} // namespace

extern "C" int main() {
  const Program &program = *gradc_describe();
  int request = open("request", readOnly);
  reply = open("reply", readAndWrite);
  int64_t steps = 0, guardsEnd = 0;
  read(request, &steps, sizeof steps);
  read(request, &guardsEnd, sizeof guardsEnd);
  const Entry &entry = program.entries[steps > 0 ? program.entries.size - 1 : 0];

  auto **tensors = reinterpret_cast<void **>(take(entry.tensorCount() * sizeof(void *)));
  for (int64_t i = entry.inputs.size; i < entry.tensorCount(); ++i)
    tensors[i] = takeTensor(entry.tensor(i).bytes(), guardsEnd);
  for (const Tensor &input : program.inputs) {
    char *data = takeTensor(input.bytes(), guardsEnd);
    read(request, data, input.bytes());
    for (int64_t i = 0; i < entry.inputs.size; ++i)
      if (isSame(entry.inputs[i].name, input.name))
        tensors[i] = data;
  }

  Model *model = nullptr;
  int64_t bytes = modelBytes(program.stateBytes, program.arenaBytes, program.scratchBytes);
  int status = gradc_init(&model, take(bytes), bytes);
  for (int64_t step = 0; status == ok && (step == 0 || step < steps); ++step)
    status = gradc_call(model, entry.index, nullptr, tensors);
  if (status != ok) {
    sendText(gradc_error(model));
    return status;
  }

  for (int64_t i = entry.inputs.size; steps == 0 && i < entry.tensorCount(); ++i)
    send(entry.tensor(i), tensors[i]);
  for (const State &state : program.states) {
    char *data = take(state.tensor.bytes());
    if (steps > 0 && state.role <= Role::buffer &&
        gradc_get_state(model, state.tensor.name, data, state.tensor.bytes()) == ok)
      send(state.tensor, data);
  }
  return 0;
}
