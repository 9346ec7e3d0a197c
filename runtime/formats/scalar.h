// The C++ type of each kind of element.
#pragma once

#include "runtime/formats/array.h"

#include <bit>
#include <cstring>
#include <type_traits>

namespace gradc::formats {

// The 16-bit floats round to nearest even, from float32 as PyTorch's do. They are plain arithmetic so that loops over
// them vectorise on any processor.

struct Float16 {
  uint16_t bits;

  Float16() = default;
  explicit Float16(float value) {
    uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000;
    uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7fffffff;
    // The last place of 0.5f is worth one subnormal step, so the addition does the rounding.
    uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5f) & 0x7ff;
    uint32_t normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    uint32_t nonFinite = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    bits = sign | (magnitude >= 143 << 23 ? nonFinite : magnitude < 113 << 23 ? subnormal : normal);
  }
  explicit operator float() const {
    uint32_t magnitude = bits & 0x7fff;
    auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24f);
    uint32_t normal = (magnitude << 13) + ((magnitude >= 0x7c00 ? 224 : 112) << 23);
    return std::bit_cast<float>((bits & 0x8000u) << 16 | (magnitude < 0x400 ? subnormal : normal));
  }
};

struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  explicit BFloat16(float value) {
    auto wide = std::bit_cast<uint32_t>(value);
    bits = value != value ? 0x7fc0 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

template <typename T>
constexpr bool isHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

/// Element `index` of memory with any alignment. A 16-bit float comes as a float, and any nonzero bool as true.
template <typename T>
auto load(const std::byte *data, int64_t index) {
  std::conditional_t<std::is_same_v<T, bool>, uint8_t, T> value;
  std::memcpy(&value, data + index * sizeof value, sizeof value);
  return static_cast<std::conditional_t<isHalf<T>, float, T>>(value);
}

/// Calls `action<T>()` with the element's type.
template <typename Action>
auto withType(Element element, Action action) {
  switch (element) {
  case Element::float32: return action.template operator()<float>();
  case Element::float64: return action.template operator()<double>();
  case Element::float16: return action.template operator()<Float16>();
  case Element::bfloat16: return action.template operator()<BFloat16>();
  case Element::int8: return action.template operator()<int8_t>();
  case Element::uint8: return action.template operator()<uint8_t>();
  case Element::int16: return action.template operator()<int16_t>();
  case Element::int32: return action.template operator()<int32_t>();
  case Element::int64: return action.template operator()<int64_t>();
  case Element::boolean: return action.template operator()<bool>();
  case Element::uint16: return action.template operator()<uint16_t>();
  case Element::uint32: return action.template operator()<uint32_t>();
  case Element::uint64: return action.template operator()<uint64_t>();
  }
  __builtin_unreachable();
}

inline double loadDouble(const Array &array, int64_t index) {
  return withType(array.element, [&]<typename T>() { return static_cast<double>(load<T>(array.data.get(), index)); });
}

inline bool isFloat(Element element) {
  return withType(element, []<typename T>() { return !std::is_integral_v<T>; });
}

} // namespace gradc::formats
