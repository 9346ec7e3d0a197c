// The reader of weights that is in every model's library, under a program written by hand.
#include "runtime/core/memory.h"
#include "tests/fuzz/readers.h"

#include <cstring>

using namespace gradc::abi;

namespace {

constexpr int64_t matrix[] = {2, 3}, transposed[] = {1, 2}, empty[] = {0, 3};
// The seeds' arrays. None is a weight, so that a file may hold any of them.
constexpr State states[] = {
    {{"x", DType::float32, {matrix, 2}}, Role::optimizer, 64, {matrix, 2}, transposed},
    {{"matrix", DType::float32, {matrix, 2}}, Role::optimizer, 128, {matrix, 2}, transposed},
    {{"scalar", DType::boolean, {}}, Role::optimizer, 192},
    {{"empty", DType::float16, {empty, 2}}, Role::optimizer, 256, {empty, 2}, transposed},
};

} // namespace

extern "C" const Program gradc_program = {.states = {states, 4}, .stateBytes = 256};

// Memory is on the heap, since AddressSanitizer does not see a read past the end of a mapping.
gradc::core::Region gradc::core::Region::map(int64_t bytes) {
  void *start = nullptr;
  if (posix_memalign(&start, lineBytes, bytes) != 0)
    return {};
  return {static_cast<char *>(std::memset(start, 0, bytes))};
}
void gradc::core::Region::unmap() const { std::free(start); }
void gradc::core::releasePages(const char *, int64_t) {}

const std::map<std::string, gradc::fuzz::Reader> &gradc::fuzz::readers() {
  static const std::map<std::string, Reader> all = {{"load", {".safetensors", [](const std::string &path) {
                                                                Model *model = nullptr;
                                                                gradc_create(&model);
                                                                gradc_load(model, path.c_str());
                                                                gradc_destroy(model);
                                                              }}}};
  return all;
}
