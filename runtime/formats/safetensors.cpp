#include "runtime/formats/safetensors.h"

#include "runtime/formats/error.h"
#include "runtime/formats/json.h"
#include "runtime/formats/scalar.h"

#include <algorithm>

namespace gradc::formats {
namespace {

constexpr size_t lengthSize = 8;
constexpr size_t headerLimit = 100'000'000;
/// An array takes three, so this is far above any model. Each costs the parser a hundred times its size.
constexpr int64_t bracketLimit = 4'000'000;
constexpr const char *metadataKey = "__metadata__";

/// Bytes from the start of the data, half-open.
using Range = std::pair<uint64_t, uint64_t>;

Shape sizesIn(const Json &entry, const std::string &key) {
  const Json &list = entry.at(key);
  if (!list.is_array() || !std::ranges::all_of(list, std::mem_fn(&Json::is_number_unsigned)))
    throw Error("the safetensors header is malformed: '" + key + "' must be a list of whole numbers");
  return list.get<Shape>();
}

Array readTensor(const std::string &dtype, const Shape &shape, const Bytes &bytes) {
  auto info = std::ranges::find(elementTable, dtype, &ElementInfo::safetensors);
  if (info == elementTable.end())
    throw Error("the dtype " + dtype + " is not supported");
  if (checkedBytes(info->element, shape) != bytes.size)
    throw Error("it is " + toString(info->element, shape) + ", but has " + std::to_string(bytes.size) + " bytes");
  return {info->element, shape, bytes.data};
}

/// This also finds a name that is used twice: the parser keeps one of them, and the other leaves a gap.
void checkTiling(std::vector<Range> ranges, size_t dataSize) {
  std::ranges::sort(ranges);
  ranges.emplace_back(dataSize, dataSize);
  uint64_t reached = 0;
  for (auto [begin, end] : ranges) {
    if (begin != reached)
      throw Error("the arrays overlap or leave a gap at byte " + std::to_string(reached) + " of the data");
    reached = end;
  }
}

Archive readMembers(const Json &header, const Bytes &file, size_t dataStart) {
  Archive archive;
  std::vector<Range> ranges;
  for (const auto &[name, entry] : header.get_ref<const Json::object_t &>()) {
    if (name == metadataKey) {
      archive.metadata = entry.is_null() ? Metadata() : entry.get<Metadata>();
      continue;
    }
    Shape offsets = sizesIn(entry, "data_offsets");
    if (offsets.size() != 2 || offsets[0] < 0 || offsets[0] > offsets[1])
      throw Error("array '" + name + "': 'data_offsets' is not a range");
    ranges.emplace_back(offsets[0], offsets[1]);
    archive.members[name] = [dtype = entry.at("dtype").get<std::string>(), shape = sizesIn(entry, "shape"),
                             bytes = file.slice(dataStart + offsets[0], offsets[1] - offsets[0])] {
      return readTensor(dtype, shape, bytes);
    };
  }
  checkTiling(ranges, file.size - dataStart);
  return archive;
}

} // namespace

Archive parseSafetensors(const Bytes &file) {
  if (file.size <= lengthSize || file.text()[lengthSize] != '{' || load<uint64_t>(file.data.get(), 0) > headerLimit)
    throw Error(
        file.text().starts_with("PK")
            ? "this is a zip archive, as torch.save writes, not a safetensors file; use safetensors.torch.save_file"
            : "not a safetensors file");
  std::string_view text = file.slice(lengthSize, load<uint64_t>(file.data.get(), 0)).text();
  if (std::ranges::count(text, '[') + std::ranges::count(text, '{') > bracketLimit)
    throw Error("the safetensors header is past the limit of " + std::to_string(bracketLimit) + " lists and objects");
  try {
    return readMembers(Json::parse(text.begin(), text.end()), file, lengthSize + text.size());
  } catch (const Json::exception &error) {
    throw Error("the safetensors header is malformed: " + reasonOf(error));
  }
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
  text.append(-text.size() % lengthSize, ' ');
  uint64_t length = text.size();
  file.write(&length, lengthSize);
  file.write(text.data(), length);
  for (const NamedArray &named : ordered)
    file.write(named.array.data.get(), named.array.bytes());
}

} // namespace gradc::formats
