// Checks a call's arguments, and finds the code for its sizes. Any other number of independent rows goes through that
// code a piece at a time.
#include "runtime/core/model.h"

using namespace gradc::abi;
using namespace gradc::core;

namespace {

bool hasSizes(const Entry &entry, const int64_t *dims, int64_t ignored = -1) {
  for (int64_t i = 0; i < program.dims.size; ++i)
    if (i != ignored && dims[i] != entry.dims[i])
      return false;
  return true;
}

[[gnu::noinline]] int refuseOverlap(Model *model, const Entry &entry, int64_t output, int64_t other) {
  return fail(model, badArgument, "output '%' overlaps % '%'", entry.tensor(output).name,
              other < entry.inputs.size ? "input" : "output", entry.tensor(other).name);
}

struct Span {
  bool overlaps(Span other) const { return begin < other.end && other.begin < end; }
  void include(Span other) {
    begin = other.begin < begin ? other.begin : begin;
    end = other.end > end ? other.end : end;
  }

  uintptr_t begin = UINTPTR_MAX, end = 0;
};

template <typename BytesOf>
int checkTensors(Model *model, const Entry &entry, void *const *tensors, BytesOf bytesOf) {
  auto spanOf = [&](int64_t i) {
    auto begin = reinterpret_cast<uintptr_t>(tensors[i]);
    return bytesOf(i) > 0 ? Span{begin, begin + static_cast<uintptr_t>(bytesOf(i))} : Span();
  };
  // An output is compared with each input, or each output before it, only if it lies among them.
  Span inputs, outputs;
  for (int64_t i = 0, firstOutput = entry.inputs.size; i < entry.tensorCount(); ++i) {
    Span span = spanOf(i);
    if (span.begin == 0)
      return fail(model, badArgument, "tensor '%' is a null pointer", entry.tensor(i).name);
    if (i < firstOutput) {
      inputs.include(span);
      continue;
    }
    for (int64_t j = span.overlaps(inputs) ? 0 : firstOutput; j < (span.overlaps(outputs) ? i : firstOutput); ++j)
      if (span.overlaps(spanOf(j)))
        return refuseOverlap(model, entry, i, j);
    outputs.include(span);
  }
  return ok;
}

/// A call on a number of rows that was not compiled.
class Rows {
public:
  /// `any` is the entry point with the right size of every other dim.
  Rows(Model *model, const Entry &any, const int64_t *dims, void *const *tensors)
      : model(model), any(any), dims(dims), tensors(tensors), rows(dims[any.rowDim]) {}

  int run() {
    int status = check();
    auto *pointers = static_cast<void **>(__builtin_alloca(any.tensorCount() * sizeof(void *)));
    for (int64_t first = 0, count = 0; first < rows && status == ok; first += count) {
      const Entry &entry = entryFor(rows - first);
      count = sizeOf(entry) < rows - first ? sizeOf(entry) : rows - first;
      status = runPiece(entry, first, count, pointers);
    }
    return status;
  }

private:
  static int64_t sizeOf(const Entry &entry) { return entry.dims[entry.rowDim]; }
  /// Over all the runs of a tensor.
  int64_t bytesPerRow(int64_t i) const { return any.arguments[i].bytes / sizeOf(any); }

  int check() const {
    const char *name = program.dims[any.rowDim].name;
    for (int64_t i = 0; i < any.tensorCount(); ++i) {
      bool hasRows = any.arguments[i].rowAxis >= 0;
      if (rows < 0 || (hasRows && rows > PTRDIFF_MAX / (bytesPerRow(i) + 1)))
        return fail(model, badArgument, "dim '%' is %, which is no number of rows", name, rows);
      if (rows == 0 && !hasRows && i >= any.inputs.size)
        return fail(model, badArgument, "dim '%' is 0, but output '%' needs a row", name, any.tensor(i).name);
    }
    return checkTensors(model, any, tensors, [&](int64_t i) {
      return any.arguments[i].rowAxis < 0 ? any.arguments[i].bytes : rows * bytesPerRow(i);
    });
  }

  /// The smallest that takes them all, unless it would be half empty and a smaller one can be filled.
  const Entry &entryFor(int64_t remaining) const {
    const Entry *below = nullptr, *above = nullptr;
    for (const Entry &entry : programOf(model).specializations) {
      if (entry.index != any.index || !hasSizes(entry, dims, any.rowDim))
        continue;
      if (sizeOf(entry) < remaining && (!below || sizeOf(entry) > sizeOf(*below)))
        below = &entry;
      if (sizeOf(entry) >= remaining && (!above || sizeOf(entry) < sizeOf(*above)))
        above = &entry;
    }
    return above && (!below || 2 * remaining > sizeOf(*above)) ? *above : *below;
  }

  int runPiece(const Entry &entry, int64_t first, int64_t count, void **pointers) const {
    auto isStaged = [&](const Argument &argument) {
      return argument.rowAxis >= 0 && argument.bytes > 0 && (count < sizeOf(entry) || argument.runs > 1);
    };
    int status = ok;
    for (int64_t i = 0; i < entry.tensorCount() && status == ok; ++i) {
      const Argument &argument = entry.arguments[i];
      pointers[i] = isStaged(argument)
                        ? model->frame.arena + argument.stagedAt
                        : static_cast<char *>(tensors[i]) + (argument.rowAxis < 0 ? 0 : first * bytesPerRow(i));
      if (isStaged(argument) && i < entry.inputs.size)
        status = stage(entry, i, first, count);
    }
    if (status == ok)
      status = device::call(model, entry, pointers);
    for (int64_t i = entry.inputs.size; i < entry.tensorCount() && status == ok; ++i)
      if (isStaged(entry.arguments[i]))
        status = stage(entry, i, first, count);
    return status;
  }

  /// Copies rows of an input to the arena, or of an output from it. An input is filled up with its own rows, so that
  /// no check can fail that the caller's rows would pass.
  [[gnu::noinline]] int stage(const Entry &entry, int64_t i, int64_t first, int64_t count) const {
    const Argument &argument = entry.arguments[i];
    int64_t row = bytesPerRow(i) / argument.runs, size = sizeOf(entry);
    int status = ok;
    for (int64_t run = 0; run < argument.runs && status == ok; ++run) {
      char *given = static_cast<char *>(tensors[i]) + (run * rows + first) * row;
      char *staged = model->frame.arena + argument.stagedAt + run * size * row;
      bool isInput = i < entry.inputs.size;
      status = device::copy(model, isInput ? staged : given, isInput ? given : staged, count * row);
      for (int64_t filled = count; isInput && filled < size && status == ok; filled *= 2)
        status = device::copy(model, staged + filled * row, staged, (2 * filled < size ? filled : size - filled) * row);
    }
    return status;
  }

  Model *model;
  const Entry &any;
  const int64_t *dims;
  void *const *tensors;
  int64_t rows;
};

const Entry *findEntry(const Model *model, int64_t index, const int64_t *dims, int64_t ignored) {
  for (const Entry &entry : programOf(model).specializations)
    if (entry.index == index && hasSizes(entry, dims, ignored))
      return &entry;
  return nullptr;
}

[[gnu::noinline]] int checkSizes(Model *model, const Entry &largest, const int64_t *dims) {
  for (int64_t i = 0; i < program.dims.size; ++i) {
    const Dim &dim = program.dims[i];
    bool taken = i == largest.rowDim;
    for (int64_t size : dim.sizes)
      taken |= size == dims[i];
    if (!taken)
      return fail(model, badArgument, "dim '%' is %, but the model was compiled for %%%", dim.name, dims[i], dim.sizes,
                  *largest.whyFixed ? "; " : "", largest.whyFixed);
  }
  return ok;
}

[[gnu::noinline]] int callOnRows(Model *model, const Entry &largest, const int64_t *dims, void *const *tensors) {
  if (int status = checkSizes(model, largest, dims))
    return status;
  return Rows(model, *findEntry(model, largest.index, dims, largest.rowDim), dims, tensors).run();
}

} // namespace

[[gnu::noinline]] int gradc_call(Model *model, int64_t index, const int64_t *dims, void *const *tensors) {
  if (int status = refusalOf(model))
    return status;
  if (index < 0 || index >= program.entries.size)
    return fail(model, badArgument, "there is no entry point %", index);
  const Entry &largest = programOf(model).entries[index];
  if (!largest.keepsWeights && isShared(model))
    return refuseShared(model, largest.name);
  const Entry *entry = &largest;
  if (program.dims.size > 0 && dims && !hasSizes(largest, dims))
    if (entry = findEntry(model, index, dims, -1); !entry)
      return callOnRows(model, largest, dims, tensors);
  int status = checkTensors(model, *entry, tensors, [&](int64_t i) { return entry->arguments[i].bytes; });
  return status == ok ? device::call(model, *entry, tensors) : status;
}

int gradc_tensor_type(Model *model, int64_t index, const int64_t *dims, int64_t tensor, int64_t *type) {
  if (int status = refusalOf(model))
    return status;
  const Entry &largest = programOf(model).entries[index];
  if (int status = checkSizes(model, largest, dims))
    return status;
  const Entry &entry = *findEntry(model, index, dims, largest.rowDim);
  writeType(entry.tensor(tensor), type);
  // A number of rows that wraps around here is refused by the call.
  if (int64_t axis = entry.arguments[tensor].rowAxis; axis >= 0)
    type[2 + axis] = static_cast<uint64_t>(type[2 + axis] / entry.dims[entry.rowDim]) * dims[entry.rowDim];
  return ok;
}
