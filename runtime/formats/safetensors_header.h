// The one reader of a safetensors header. A model's core has it too, so it needs no library.
#pragma once

#include "runtime/formats/json_scanner.h"

namespace gradc::formats {

/// A file starts with the length of its header, and its data follows that.
constexpr int64_t lengthBytes = 8;
constexpr uint64_t longestHeader = 100'000'000;
constexpr const char *metadataKey = "__metadata__";

struct SafetensorsEntry {
  const char *name, *dtype;
  abi::List<int64_t> shape;
  /// Bytes from the start of the data.
  int64_t begin, end;
};

/// Calls `onEntry` for each array, and `onMetadata` with each key and value. Their texts are decoded in place. Returns
/// what is wrong with the header, or null.
template <typename OnEntry, typename OnMetadata>
const char *readSafetensorsHeader(char *begin, char *end, OnEntry onEntry, OnMetadata onMetadata) {
  JsonScanner header(begin, end);
  const char *fault = "it is not JSON of the form that the format has";
  auto wholeNumbers = [&](int64_t *list, int64_t most) {
    bool wasSound = !header.isBroken();
    int64_t count = header.numbers(list, most);
    if (wasSound && header.isBroken())
      fault = "'shape' and 'data_offsets' must be short lists of whole numbers";
    return count;
  };
  auto readEntry = [&](const char *name) {
    int64_t sizes[abi::maxRank], range[2] = {0, -1};
    SafetensorsEntry entry{name, nullptr, {sizes, -1}, 0, 0};
    header.each('{', '}', [&] {
      const char *key = header.key();
      if (abi::isSameText(key, "dtype") && header.expect(!entry.dtype))
        entry.dtype = header.text();
      else if (abi::isSameText(key, "shape") && header.expect(entry.shape.size < 0))
        entry.shape.size = wholeNumbers(sizes, abi::maxRank);
      else if (abi::isSameText(key, "data_offsets"))
        header.expect(range[1] < 0 && wholeNumbers(range, 2) == 2);
      else
        header.skipValue(/*depth=*/2);
    });
    entry.begin = range[0];
    entry.end = range[1];
    if (!header.isBroken() && entry.begin > entry.end)
      fault = "'data_offsets' is not a range";
    if (!header.isBroken() && header.expect(entry.dtype && entry.shape.size >= 0 && entry.begin <= entry.end))
      onEntry(entry);
  };

  header.expect(static_cast<uint64_t>(end - begin) <= longestHeader);
  int metadata = 0;
  header.each('{', '}', [&] {
    const char *name = header.key();
    if (!abi::isSameText(name, metadataKey)) {
      readEntry(name);
    } else if (header.expect(++metadata == 1) && !header.takeWord("null")) {
      header.each('{', '}', [&] {
        const char *key = header.key();
        onMetadata(key, header.text());
      });
    }
  });
  header.finish();
  return header.isBroken() ? fault : nullptr;
}

} // namespace gradc::formats
