// Runs a model called `gradc` on any target. The file "request" holds a number of training steps and then every input
// of the graph. The file "reply" gets the outputs, or after training the state, or else an error's text.
#include "runtime/abi.h"

// glibc has these, picolibc has them through QEMU's semihosting, and driver.mjs gives them to WebAssembly.
extern "C" {
int open(const char *path, int flags, ...);
long read(int file, void *data, unsigned long bytes);
long write(int file, const void *data, unsigned long bytes);
}

using namespace gradc::abi;

namespace {

constexpr int readOnly = 0, readAndWrite = 2;
char memory[12 << 20];
char *top = memory;
int reply;

char *take(int64_t bytes) {
  char *start = top + -reinterpret_cast<uintptr_t>(top) % 8;
  top = start + bytes;
  if (bytes > sizeof memory || top > memory + sizeof memory)
    __builtin_trap();
  return start;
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
  int64_t steps = 0;
  read(request, &steps, sizeof steps);
  const Entry &entry = program.entries[steps > 0 ? program.entries.size - 1 : 0];

  auto **tensors = reinterpret_cast<void **>(take(entry.tensorCount() * sizeof(void *)));
  for (int64_t i = entry.inputs.size; i < entry.tensorCount(); ++i)
    tensors[i] = take(entry.tensor(i).bytes());
  for (const Tensor &input : program.inputs) {
    char *data = take(input.bytes());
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
