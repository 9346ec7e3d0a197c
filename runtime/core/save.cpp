// Writes a safetensors file under another name, and gives it its own once it is whole and on the disk.
#include "runtime/core/files.h"
#include "runtime/core/paths.h"

using namespace gradc::abi;

namespace gradc::core {
namespace {

class Contents {
public:
  Contents(Model *model, bool all, void *file) : model(model), all(all), file(file) {}

  int write() {
    uint64_t length = 0;
    system::fwrite(&length, 1, lengthBytes, file);
    length = writeHeader();
    int status = writeData();
    system::fseek(file, 0, system::fromStart);
    system::fwrite(&length, 1, lengthBytes, file);
    return status;
  }

private:
  /// With the wider elements first, every tensor is aligned although the format allows no padding.
  template <typename Visit>
  void forEachState(Visit visit) const {
    for (int64_t width = 8; width > 0; width /= 2)
      for (const State &state : programOf(model).states)
        if (sizeOf(state.tensor.dtype) == width && (all || isWeight(state)))
          visit(state);
  }

  /// Returns its length.
  int64_t writeHeader() {
    // Hugging Face's loaders ask for this key.
    system::fprintf(file, R"({"__metadata__":{"format":"pt"})");
    int64_t offset = 0;
    forEachState([&](const State &state) {
      const Tensor &tensor = state.tensor;
      system::fprintf(file, ",\"");
      for (const char *c = tensor.name; *c; ++c)
        system::fprintf(file, *c == '"' || *c == '\\' || static_cast<uint8_t>(*c) < ' ' ? "\\u%04x" : "%c", *c);
      system::fprintf(file, R"(":{"dtype":"%s","shape":[)", safetensorsName(tensor.dtype));
      for (const int64_t &size : tensor.shape)
        system::fprintf(file, &size == tensor.shape.begin() ? "%ld" : ",%ld", size);
      int64_t bytes = tensor.bytes();
      system::fprintf(file, R"(],"data_offsets":[%ld,%ld]})", offset, offset + bytes);
      offset += bytes;
      largest = bytes > largest ? bytes : largest;
    });
    system::fprintf(file, "}%*s", static_cast<int>(lengthBytes - 1 - system::ftell(file) % lengthBytes), "");
    return system::ftell(file) - lengthBytes;
  }

  int writeData() const {
    Region dense = Region::map(largest + 1);
    if (!dense.start)
      return fail(model, outOfMemory, "there is not enough memory to save the model");
    int status = ok;
    forEachState([&](const State &state) {
      if (status == ok)
        status = getState(model, state, dense.start);
      system::fwrite(dense.start, 1, state.tensor.bytes(), file);
    });
    dense.unmap();
    return status;
  }

  Model *model;
  bool all;
  void *file;
  int64_t largest = 0;
};

[[gnu::noinline]] int save(Model *model, const char *path, bool all) {
  if (int status = refusalOf(model))
    return status;
  if (!path)
    return fail(model, badArgument, "the path is a null pointer");
  Path destination;
  if (!followLinks(path, destination))
    return failOnFile(model, path, "write it");
  system::FileStatus old;
  bool exists = system::statx(system::workingFolder, destination, 0, system::basicStatus, &old) == 0;
  if (exists && (old.mode & system::fileKind) != system::regularFile)
    return fail(model, fileFailed, "%: it is not a regular file", path);
  char temporary[system::longestPath + 64];
  system::snprintf(temporary, sizeof temporary, "%s.%d.%lx", destination, system::getpid(), system::nanoseconds());
  void *file = system::fopen(temporary, "wxe");
  if (!file)
    return failOnFile(model, path, "write it");

  int descriptor = system::fileno(file);
  if (exists)
    system::fchmod(descriptor, old.mode & ~system::fileKind);
  int status = Contents(model, all, file).write();
  if (status == ok && (system::fflush(file) != 0 || system::ferror(file) || system::fsync(descriptor) != 0))
    status = failOnFile(model, path, "write it");
  system::fclose(file);
  if (status == ok && system::rename(temporary, destination) != 0)
    status = failOnFile(model, path, "write it");
  if (status == ok)
    syncFolderOf(destination);
  else
    system::unlink(temporary);
  return status;
}

} // namespace
} // namespace gradc::core

int gradc_save(Model *model, const char *path) { return gradc::core::save(model, path, /*all=*/false); }
int gradc_save_all(Model *model, const char *path) { return gradc::core::save(model, path, /*all=*/true); }
