// Tensor values in memory.
#pragma once

#include "runtime/abi/types.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace gradc::formats {

/// What a file can hold: the dtypes in their order, then the unsigned types that only occur as data.
enum class Element {
  float32,
  float64,
  float16,
  bfloat16,
  int8,
  uint8,
  int16,
  int32,
  int64,
  boolean,
  uint16,
  uint32,
  uint64
};

constexpr Element elementOf(abi::DType dtype) { return static_cast<Element>(dtype); }

struct ElementInfo {
  Element element;
  int64_t size;
  const char *name;
  std::string_view npy;
  std::string_view safetensors;
};

inline constexpr std::array<ElementInfo, 13> elementTable{{
    {Element::float32, 4, "float32", "f4", "F32"},
    {Element::float64, 8, "float64", "f8", "F64"},
    {Element::float16, 2, "float16", "f2", "F16"},
    {Element::bfloat16, 2, "bfloat16", "", "BF16"},
    {Element::int8, 1, "int8", "i1", "I8"},
    {Element::uint8, 1, "uint8", "u1", "U8"},
    {Element::int16, 2, "int16", "i2", "I16"},
    {Element::int32, 4, "int32", "i4", "I32"},
    {Element::int64, 8, "int64", "i8", "I64"},
    {Element::boolean, 1, "bool", "b1", "BOOL"},
    {Element::uint16, 2, "uint16", "u2", "U16"},
    {Element::uint32, 4, "uint32", "u4", "U32"},
    {Element::uint64, 8, "uint64", "u8", "U64"},
}};

constexpr const ElementInfo &infoOf(Element element) { return elementTable[static_cast<size_t>(element)]; }

using Shape = std::vector<int64_t>;

/// Memory that starts on a cache line.
using Buffer = std::shared_ptr<std::byte>;
Buffer allocate(int64_t bytes);

/// Dense, row-major and little-endian. `data` keeps its buffer or mapped file alive, and may have any alignment.
struct Array {
  Element element;
  Shape shape;
  std::shared_ptr<const std::byte> data;

  int64_t elements() const;
  int64_t bytes() const { return elements() * infoOf(element).size; }
};

/// An array over memory that the caller keeps alive.
inline Array viewOf(Element element, Shape shape, const void *data) {
  return {element, std::move(shape), {Buffer(), static_cast<const std::byte *>(data)}};
}

struct NamedArray {
  std::string name;
  Array array;
};

/// The size of an array that a file claims to hold. Refuses negative sizes, too high a rank and overflow.
int64_t checkedBytes(Element element, const Shape &shape);

/// Where the element at the row-major `index` stands along each axis.
Shape positionOf(int64_t index, const Shape &shape);

/// `[10, 4]`
std::string toString(const Shape &shape);
/// `float32[10, 4]`
std::string toString(Element element, const Shape &shape);

} // namespace gradc::formats
