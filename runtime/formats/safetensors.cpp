#include "runtime/formats/safetensors.h"

#include "runtime/formats/error.h"
#include "runtime/formats/json.h"
#include "runtime/formats/safetensors_header.h"
#include "runtime/formats/scalar.h"

#include <algorithm>

namespace gradc::formats {
namespace {

/// An array takes three, so this is far above any model.
constexpr int64_t bracketLimit = 4'000'000;

/// Bytes from the start of the data, half-open.
using Range = std::pair<uint64_t, uint64_t>;

Array readTensor(const std::string &dtype, const Shape &shape, const Bytes &bytes) {
  auto info = std::ranges::find(elementTable, dtype, &ElementInfo::safetensors);
  if (info == elementTable.end())
    throw Error("the dtype " + dtype + " is not supported");
  if (checkedBytes(info->element, shape) != bytes.size)
    throw Error("it is " + toString(info->element, shape) + ", but has " + std::to_string(bytes.size) + " bytes");
  return {info->element, shape, bytes.data};
}

/// This also finds a name that is used twice: only one of them is kept, and the other leaves a gap.
void checkTiling(const std::map<std::string, Range> &named, size_t dataSize) {
  std::vector<Range> ranges;
  ranges.reserve(named.size() + 1);
  for (const auto &[name, range] : named)
    ranges.push_back(range);
  std::ranges::sort(ranges);
  ranges.emplace_back(dataSize, dataSize);
  uint64_t reached = 0;
  for (auto [begin, end] : ranges) {
    if (begin != reached)
      throw Error("the arrays overlap or leave a gap at byte " + std::to_string(reached) + " of the data");
    reached = end;
  }
}

Archive readMembers(std::string header, const Bytes &file, size_t dataStart) {
  Archive archive;
  std::map<std::string, Range> ranges;
  auto addMember = [&](const SafetensorsEntry &entry) {
    ranges[entry.name] = {entry.begin, entry.end};
    archive.members[entry.name] = [dtype = std::string(entry.dtype),
                                   shape = Shape(entry.shape.begin(), entry.shape.end()),
                                   bytes = file.slice(dataStart + entry.begin, entry.end - entry.begin)] {
      return readTensor(dtype, shape, bytes);
    };
  };
  auto addMetadata = [&](const char *key, const char *value) { archive.metadata[key] = value; };
  if (const char *fault = readSafetensorsHeader(header.data(), header.data() + header.size(), addMember, addMetadata))
    throw Error(std::string("the safetensors header is malformed: ") + fault);
  checkTiling(ranges, file.size - dataStart);
  return archive;
}

} // namespace

Archive parseSafetensors(const Bytes &file) {
  if (file.size <= lengthBytes || file.text()[lengthBytes] != '{' || load<uint64_t>(file.data.get(), 0) > longestHeader)
    throw Error(
        file.text().starts_with("PK")
            ? "this is a zip archive, as torch.save writes, not a safetensors file; use safetensors.torch.save_file"
            : "not a safetensors file");
  std::string_view text = file.slice(lengthBytes, load<uint64_t>(file.data.get(), 0)).text();
  if (std::ranges::count(text, '[') + std::ranges::count(text, '{') > bracketLimit)
    throw Error("the safetensors header is past the limit of " + std::to_string(bracketLimit) + " lists and objects");
  return readMembers(std::string(text), file, lengthBytes + text.size());
}

void writeSafetensors(AtomicFile &file, const std::vector<NamedArray> &arrays, const Metadata &metadata) {
  // With the wider elements first, every array is aligned although the format allows no padding.
  std::vector<NamedArray> ordered = arrays;
  std::ranges::sort(ordered, {}, [](const NamedArray &named) {
    return std::pair(-infoOf(named.array.element).size, std::string_view(named.name));
  });

  Json header = Json::object();
  if (!metadata.empty())
    header[metadataKey] = metadata;
  int64_t offset = 0;
  for (const auto &[name, array] : ordered) {
    if (name == metadataKey)
      throw Error("safetensors reserves the name '" + name + "'");
    header[name] = {{"dtype", infoOf(array.element).safetensors},
                    {"shape", array.shape},
                    {"data_offsets", {offset, offset + array.bytes()}}};
    offset += array.bytes();
  }
  std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  text.append(-text.size() % lengthBytes, ' ');
  uint64_t length = text.size();
  file.write(&length, lengthBytes);
  file.write(text.data(), length);
  for (const NamedArray &named : ordered)
    file.write(named.array.data.get(), named.array.bytes());
}

} // namespace gradc::formats
