// The readers of data, weights and golden files.
#include "runtime/formats/archive.h"
#include "runtime/formats/convert.h"
#include "runtime/formats/error.h"
#include "runtime/formats/literal.h"
#include "runtime/formats/npy.h"
#include "runtime/formats/npz.h"
#include "runtime/formats/safetensors.h"
#include "runtime/runner/check/comparison.h"
#include "tests/fuzz/readers.h"

#include <cstring>

namespace gradc::fuzz {
namespace {

using namespace formats;

template <typename Action>
void mayRefuse(Action action) {
  try {
    action();
  } catch (const Error &) { // NOLINT(bugprone-empty-catch): a refusal is no finding
  }
}

/// A copy on the heap, since AddressSanitizer does not see a read past the end of a mapped file.
Bytes contentsOf(const std::string &path) {
  Bytes file = mapFile(path);
  Buffer copy = allocate(file.size);
  std::memcpy(copy.get(), file.data.get(), file.size);
  return {copy, file.size};
}

void use(const Array &array) {
  for (abi::DType dtype : {abi::DType::float32, abi::DType::float16, abi::DType::int64, abi::DType::boolean})
    mayRefuse([&] { convert(array, dtype); });
}

void use(const Archive &archive) {
  for (const std::string &name : archive.names())
    mayRefuse([&] { use(archive.read(name)); });
}

void readLiteral(const std::string &path) {
  for (abi::DType dtype : {abi::DType::float32, abi::DType::bfloat16, abi::DType::int64, abi::DType::uint8})
    mayRefuse([&] { toLiteral(parseLiteral(contentsOf(path).text(), dtype)); });
}

/// Compares the file with two steps of a model that has the output y and the state w.
void readGolden(const std::string &path) {
  const float values[6] = {0, 1, 2, 3, 4, 5};
  mayRefuse([&] {
    runner::Golden file = runner::readGolden(path);
    runner::compareResults({.settings = runner::withSettings({.steps = 2}, file),
                            .tensors = {{"y", viewOf(Element::float32, {2, 3}, values)}},
                            .after = {{"w", viewOf(Element::float32, {}, values)}}},
                           file);
  });
}

} // namespace

const std::map<std::string, Reader> &readers() {
  using Path = const std::string &;
  static const std::map<std::string, Reader> all = {
      {"npy", {".npy", [](Path path) { mayRefuse([&] { use(parseNpy(contentsOf(path))); }); }}},
      {"npz", {".npz", [](Path path) { mayRefuse([&] { use(parseNpz(contentsOf(path))); }); }}},
      {"safetensors", {".safetensors", [](Path path) { mayRefuse([&] { use(parseSafetensors(contentsOf(path))); }); }}},
      {"golden", {".safetensors", readGolden}},
      {"literal", {".json", readLiteral, /*isText=*/true}},
  };
  return all;
}

} // namespace gradc::fuzz
