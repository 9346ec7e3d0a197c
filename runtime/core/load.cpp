// Reads a safetensors file whole, and changes the model only once all of it is known to fit.
#include "runtime/core/files.h"
#include "runtime/core/system.h"

using namespace gradc::abi;

namespace gradc::core {
namespace {

/// An array of the file, and the state that it gives.
struct Member {
  const char *name, *data, *end;
  const State *state;
};

class File {
public:
  File(Model *model, const char *path) : model(model), path(path), states(programOf(model).states) {}
  File(const File &) = delete;
  ~File() {
    if (region.start)
      region.unmap();
  }

  /// The file need not hold the weights that the program has itself, if it `completes` the program.
  int read(bool completes) {
    int status = readBytes();
    if (status == ok)
      status = readHeader();
    if (status == ok)
      status = checkMembers();
    for (int64_t i = 0; i < states.size && status == ok; ++i)
      if (isNeeded(i, completes) && !gives(states[i]))
        status = fail(model, fileFailed, "%: '%' is missing from the file", path, states[i].tensor.name);
    return status;
  }

  int apply() const {
    int status = ok;
    for (int64_t i = 0; i < count && status == ok; ++i)
      status = setState(model, *members[i].state, members[i].data, releasePages);
    return status;
  }

private:
  bool isNeeded(int64_t index, bool completes) const {
    const State &state = states[index];
    if (completes)
      return !state.initial.items && state.initial.size > 0;
    for (const StateKey &key : program.stateKeys)
      if (key.state == index)
        return true;
    return isWeight(state) && (state.role != Role::buffer || program.stateKeys.size == 0);
  }

  bool gives(const State &state) const {
    for (int64_t i = 0; i < count; ++i)
      if (members[i].state == &state)
        return true;
    return false;
  }

  const State *stateCalled(const char *name) const {
    for (const StateKey &key : program.stateKeys)
      if (isSameText(key.key, name))
        return &states[key.state];
    return findState(model, name);
  }

  int readBytes() {
    system::FileStatus status;
    if (system::statx(system::workingFolder, path, 0, system::basicStatus, &status) != 0)
      return failOnFile(model, path, "read it");
    if ((status.mode & system::fileKind) != system::regularFile)
      return fail(model, fileFailed, "%: it is not a regular file", path);
    int64_t listBytes = roundUp((states.size + program.stateKeys.size + 1) * sizeof *members);
    region = Region::map(listBytes + status.bytes);
    if (!region.start)
      return fail(model, outOfMemory, "%: there is not enough memory to read it", path);
    members = reinterpret_cast<Member *>(region.start);
    bytes = region.start + listBytes;
    void *file = system::fopen(path, "re");
    if (!file)
      return failOnFile(model, path, "read it");
    size = system::fread(bytes, 1, status.bytes, file);
    int result = system::ferror(file) ? failOnFile(model, path, "read it") : ok;
    system::fclose(file);
    return result;
  }

  int readHeader() {
    if (size <= lengthBytes || bytes[lengthBytes] != '{')
      return fail(model, fileFailed, "%: it is not a safetensors file", path);
    uint64_t length = *reinterpret_cast<uint64_t *>(bytes);
    if (length > static_cast<uint64_t>(size - lengthBytes))
      return fail(model, fileFailed, "%: it is cut short", path);
    data = bytes + lengthBytes + length;
    int status = ok;
    auto take = [&](const formats::SafetensorsEntry &entry) { status = status == ok ? addMember(entry) : status; };
    bool malformed = formats::readSafetensorsHeader(bytes + lengthBytes, data, take, [](const char *, const char *) {});
    return malformed ? failAsMalformed() : status;
  }

  int failAsMalformed() const { return fail(model, fileFailed, "%: its safetensors header is malformed", path); }

  int addMember(const formats::SafetensorsEntry &entry) {
    const auto &[name, dtype, shape, begin, end] = entry;
    const State *state = stateCalled(name);
    if (!state)
      return fail(model, fileFailed, "%: '%' is in the file, but not in the model", path, name);
    const Tensor &tensor = state->tensor;
    bool fits = isSameText(dtype, safetensorsName(tensor.dtype)) && shape.size == tensor.shape.size;
    for (int64_t axis = 0; fits && axis < shape.size; ++axis)
      fits = shape[axis] == tensor.shape[axis];
    if (!fits)
      return fail(model, fileFailed, "%: '%' is %[%] in the file, but %[%] in the model", path, name, dtype, shape,
                  safetensorsName(tensor.dtype), tensor.shape);
    if (end > bytes + size - data)
      return fail(model, fileFailed, "%: it is cut short", path);
    for (int64_t i = 0; i < count; ++i)
      if (members[i].state == state && isSameText(members[i].name, name))
        return failAsMalformed();
    if (end - begin != tensor.bytes())
      return failAsMalformed();
    members[count++] = {name, data + begin, data + end, state};
    return ok;
  }

  /// The format wants each byte of the data in just one array.
  int checkMembers() const {
    int64_t unused = bytes + size - data;
    for (const Member *one = members; one != members + count; ++one) {
      int64_t length = one->end - one->data;
      unused -= length;
      for (const Member *other = members; other != one; ++other) {
        if (other->data < one->end && one->data < other->end)
          return fail(model, fileFailed, "%: '%' and '%' overlap in the file", path, other->name, one->name);
        if (other->state == one->state && __builtin_memcmp(other->data, one->data, length) != 0)
          return fail(model, fileFailed, "%: '%' and '%' are tied in the model, but differ in the file", path,
                      other->name, one->name);
      }
    }
    return unused == 0 ? ok : fail(model, fileFailed, "%: % of its bytes belong to no array", path, unused);
  }

  Model *model;
  const char *path;
  const List<State> &states;
  Region region{};
  /// There is room for each name that the model has.
  Member *members = nullptr;
  int64_t count = 0;
  char *bytes = nullptr, *data = nullptr;
  int64_t size = 0;
};

[[gnu::noinline]] int load(Model *model, const char *path, bool completes, const uint64_t *seed) {
  File file(model, path);
  int status = file.read(completes);
  if (status == ok && seed)
    status = restart(model, *seed);
  return status == ok ? file.apply() : status;
}

/// Finds the file, if one mapping of it holds all the bytes from `first` to `last`.
bool findFile(const char *first, const char *last, char (&path)[2 * system::longestPath]) {
  void *maps = system::fopen("/proc/self/maps", "re");
  if (!maps)
    return false;
  unsigned long begin = 0, end = 0;
  bool found = false;
  while (!found && system::fscanf(maps, "%lx-%lx %*s %*s %*s %*s", &begin, &end) == 2) {
    found = begin <= reinterpret_cast<unsigned long>(first) && reinterpret_cast<unsigned long>(last) < end;
    system::fscanf(maps, found ? " %4095[^\n]" : "%*[^\n]", path);
  }
  system::fclose(maps);
  return found && path[0] == '/';
}

} // namespace

bool areMappedFromFile(const List<State> &states) {
  const char *first = nullptr, *last = nullptr;
  for (const State &state : states) {
    if (const char *start = state.initial.items; start && state.initial.size > 0) {
      first = first && first < start ? first : start;
      last = last > start ? last : start + state.initial.size - 1;
    }
  }
  char path[2 * system::longestPath] = "";
  // Anonymous memory may be listed as a file that is "(deleted)".
  return findFile(first, last, path) && !system::strrchr(system::strrchr(path, '/'), ')');
}

int failOnFile(Model *model, const char *path, const char *action) {
  return fail(model, fileFailed, "%: cannot %: %", path, action, system::strerror(*system::lastError()));
}

int loadBesideProgram(Model *model, const uint64_t *seed) {
  char path[2 * system::longestPath] = "";
  if (!findFile(program.name, program.name, path))
    return fail(model, fileFailed, "%: cannot find the program's folder without /proc", program.weightsFile);
  system::snprintf(system::strrchr(path, '/') + 1, system::longestPath, "%s", program.weightsFile);
  return load(model, path, /*completes=*/true, seed);
}

} // namespace gradc::core

int gradc_load(Model *model, const char *path) {
  using namespace gradc::core;
  // A model that did not find its weights beside the program may still be given them.
  bool completes = refusalOf(model) == fileFailed;
  if (int status = refusalOf(model); status != ok && !completes)
    return status;
  if (!path)
    return fail(model, badArgument, "the path is a null pointer");
  if (isShared(model))
    return refuseShared(model, "load");
  int status = load(model, path, completes, nullptr);
  if (status == ok)
    model->refusal = ok;
  return status;
}
