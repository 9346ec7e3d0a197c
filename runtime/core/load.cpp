// Reads a safetensors file whole, and changes the model only once all of it is known to fit.
#include "runtime/core/files.h"
#include "runtime/core/system.h"

using namespace gradc::abi;

namespace gradc::core {
namespace {

/// Reads JSON in place. After a fault it finds only the end of the text, so callers need ask `isBroken` just once.
class Scanner {
public:
  Scanner(char *begin, char *end) : next(begin), end(end) {}

  bool isBroken() const { return broken; }
  void finish() { expect(peek() == '\0' && next == end); }

  /// Calls `item` for each item between the brackets.
  template <typename Item>
  void each(char opening, char closing, Item item) {
    expect(take(opening));
    if (take(closing))
      return;
    do
      item();
    while (take(','));
    expect(take(closing));
  }

  [[gnu::noinline]] const char *key() {
    const char *name = text();
    expect(take(':'));
    return name;
  }

  [[gnu::noinline]] const char *text() {
    expect(take('"'));
    char *start = next, *out = next;
    for (char c = character(); c != '"' && !broken; c = character())
      out = c == '\\' ? unescape(out) : (*out = c, out + 1);
    if (broken)
      return "";
    *out = '\0';
    return start;
  }

  /// Returns how many there are.
  [[gnu::noinline]] int64_t numbers(int64_t *list, int64_t most) {
    int64_t count = 0;
    each('[', ']', [&] {
      int64_t value = 0;
      for (expect(isDigit(peek()) && count < most); next != end && isDigit(*next);)
        value = expect(value < INT64_MAX / 10) ? 10 * value + (*next++ - '0') : 0;
      if (!broken)
        list[count++] = value;
    });
    return count;
  }

  [[gnu::noinline]] void skipValue() {
    for (int64_t depth = 0; expect(peek() != '\0');) {
      char c = *next;
      if (depth == 0 && (c == ',' || c == '}'))
        return;
      depth += (c == '{' || c == '[') - (c == '}' || c == ']');
      if (c == '"')
        text();
      else
        ++next;
    }
  }

  [[gnu::noinline]] bool expect(bool holds) {
    if (!holds)
      broken = true, next = end;
    return holds;
  }

private:
  static bool isDigit(char c) { return c >= '0' && c <= '9'; }

  [[gnu::noinline]] char peek() {
    while (next != end && (*next == ' ' || *next == '\n' || *next == '\r' || *next == '\t'))
      ++next;
    return next == end ? '\0' : *next;
  }
  [[gnu::noinline]] bool take(char c) { return peek() == c && ++next; }
  [[gnu::noinline]] char character() { return expect(next != end && *next) ? *next++ : '\0'; }

  [[gnu::noinline]] uint32_t hexadecimal() {
    uint32_t value = 0;
    for (int i = 0; i < 4; ++i) {
      char c = character(), lower = c | ' ';
      expect(isDigit(c) || (lower >= 'a' && lower <= 'f'));
      value = 16 * value + (isDigit(c) ? c - '0' : lower - 'a' + 10);
    }
    return value;
  }

  /// Writes what follows a backslash as UTF-8, which is never longer.
  char *unescape(char *out) {
    char c = character();
    if (c != 'u') {
      *out = c == 'b' ? '\b' : c == 'f' ? '\f' : c == 'n' ? '\n' : c == 'r' ? '\r' : c == 't' ? '\t' : c;
      return out + 1;
    }
    uint32_t code = hexadecimal();
    if (code >> 10 == 0xd800 >> 10 && expect(character() == '\\' && character() == 'u'))
      code = 0x10000 + ((code & 0x3ff) << 10 | (hexadecimal() & 0x3ff));
    if (!expect(!broken && code != 0))
      return out;
    int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = following == 0 ? code : 0xff80 >> following | code >> 6 * following;
    while (following-- > 0)
      *out++ = 0x80 | (code >> 6 * following & 0x3f);
    return out;
  }

  char *next, *end;
  bool broken = false;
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
    for (int64_t i = 0; i < states.size && status == ok; ++i) {
      const State &state = states[i];
      bool isMissing = !state.initial.items && state.initial.size > 0;
      if (!places[i] && (completes ? isMissing : isWeight(state)))
        status = fail(model, fileFailed, "%: '%' is missing from the file", path, state.tensor.name);
    }
    return status;
  }

  int apply() const {
    int status = ok;
    for (int64_t i = 0; i < states.size && status == ok; ++i)
      if (places[i])
        status = setState(model, states[i], places[i]);
    return status;
  }

private:
  int readBytes() {
    system::FileStatus status;
    if (system::statusOf(system::workingFolder, path, 0, system::basicStatus, &status) != 0)
      return failOnFile(model, path, "read it");
    if ((status.mode & system::fileKind) != system::regularFile)
      return fail(model, fileFailed, "%: it is not a regular file", path);
    int64_t listBytes = roundUp((states.size + 1) * sizeof *places);
    region = Region::map(listBytes + status.bytes);
    if (!region.start)
      return fail(model, outOfMemory, "%: there is not enough memory to read it", path);
    places = reinterpret_cast<const char **>(region.start);
    bytes = region.start + listBytes;
    void *file = system::openFile(path, "re");
    if (!file)
      return failOnFile(model, path, "read it");
    size = system::read(bytes, 1, status.bytes, file);
    int result = system::hasFailed(file) ? failOnFile(model, path, "read it") : ok;
    system::closeFile(file);
    return result;
  }

  int readHeader() {
    if (size <= lengthBytes || bytes[lengthBytes] != '{')
      return fail(model, fileFailed, "%: it is not a safetensors file", path);
    uint64_t length = *reinterpret_cast<uint64_t *>(bytes);
    if (length > static_cast<uint64_t>(size - lengthBytes))
      return fail(model, fileFailed, "%: it is cut short", path);
    data = bytes + lengthBytes + length;
    Scanner header(bytes + lengthBytes, data);
    int status = ok;
    header.each('{', '}', [&] {
      const char *name = header.key();
      if (status != ok || isSameText(name, "__metadata__"))
        header.skipValue();
      else
        status = readTensor(header, name);
    });
    header.finish();
    return header.isBroken() ? fail(model, fileFailed, "%: its safetensors header is malformed", path) : status;
  }

  int readTensor(Scanner &header, const char *name) {
    const char *dtype = "";
    int64_t sizes[maxRank], range[2] = {0, -1};
    List<int64_t> shape{sizes, -1};
    header.each('{', '}', [&] {
      const char *key = header.key();
      if (isSameText(key, "dtype"))
        dtype = header.text();
      else if (isSameText(key, "shape"))
        shape.size = header.numbers(sizes, maxRank);
      else if (isSameText(key, "data_offsets"))
        header.numbers(range, 2);
      else
        header.skipValue();
    });
    if (!header.expect(*dtype && shape.size >= 0 && range[0] <= range[1]))
      return fileFailed;

    const State *state = findState(model, name);
    if (!state)
      return fail(model, fileFailed, "%: '%' is in the file, but not in the model", path, name);
    const Tensor &tensor = state->tensor;
    bool fits = isSameText(dtype, safetensorsName(tensor.dtype)) && shape.size == tensor.shape.size;
    for (int64_t axis = 0; fits && axis < shape.size; ++axis)
      fits = shape[axis] == tensor.shape[axis];
    if (!fits)
      return fail(model, fileFailed, "%: '%' is %[%] in the file, but %[%] in the model", path, name, dtype, shape,
                  safetensorsName(tensor.dtype), tensor.shape);
    if (range[1] > bytes + size - data)
      return fail(model, fileFailed, "%: it is cut short", path);
    const char *&place = places[state - states.begin()];
    header.expect(!place && range[1] - range[0] == tensor.bytes());
    place = data + range[0];
    return ok;
  }

  Model *model;
  const char *path;
  const List<State> &states;
  Region region{};
  /// Where the file holds each of `states`, or null.
  const char **places = nullptr;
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

/// Finds the executable or shared library that holds this code.
bool findOwnFile(char (&path)[2 * system::longestPath]) {
  void *maps = system::openFile("/proc/self/maps", "re");
  if (!maps)
    return false;
  auto address = reinterpret_cast<unsigned long>(program.name);
  unsigned long begin = 0, end = 0;
  bool found = false;
  while (!found && system::scan(maps, "%lx-%lx %*s %*s %*s %*s", &begin, &end) == 2) {
    found = begin <= address && address < end;
    system::scan(maps, found ? " %4095[^\n]" : "%*[^\n]", path);
  }
  system::closeFile(maps);
  return found && path[0] == '/';
}

} // namespace

int failOnFile(Model *model, const char *path, const char *action) {
  return fail(model, fileFailed, "%: cannot %: %", path, action, system::describeError(*system::lastError()));
}

int loadBesideProgram(Model *model, const uint64_t *seed) {
  char path[2 * system::longestPath] = "";
  if (!findOwnFile(path))
    return fail(model, fileFailed, "%: cannot find the program's folder without /proc", program.weightsFile);
  system::print(system::findLast(path, '/') + 1, system::longestPath, "%s", program.weightsFile);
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
