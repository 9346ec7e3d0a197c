#pragma once

#include "runtime/formats/error.h"
#include "runtime/formats/file.h"
#include "runtime/formats/literal.h"

#include <cstring>
#include <gmock/gmock.h>

namespace gradc::formats {

using abi::DType;
using testing::HasSubstr;

/// The message of the error that `action` raises, or nothing.
template <typename Action>
std::string errorOf(Action action) {
  try {
    action();
  } catch (const Error &error) {
    return error.what();
  }
  return "";
}

inline Bytes bytesOf(std::string_view text) {
  Buffer buffer = allocate(text.size());
  std::memcpy(buffer.get(), text.data(), text.size());
  return {buffer, text.size()};
}

/// `int8[2] [1, 2]`
inline std::string describe(const Array &array) {
  return toString(array.element, array.shape) + " " + toLiteral(array);
}

} // namespace gradc::formats
