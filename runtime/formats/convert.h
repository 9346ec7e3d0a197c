// Changes of dtype. A float is rounded to the nearest; an integer or bool must come out exactly as it went in.
#pragma once

#include "runtime/formats/array.h"

#include <span>

namespace gradc::formats {

/// The same values as `dtype`, in an aligned buffer of their own.
Array convert(const Array &array, abi::DType dtype);

/// Raises an error for the first element that `dtype` cannot hold.
void checkConvertible(const Array &array, abi::DType dtype);

/// `convert` into the caller's memory, for an array that `checkConvertible` has passed.
void convertInto(const Array &array, abi::DType dtype, std::byte *to);

/// Converts the chosen `rows` of `from`, each of `width` elements, into consecutive rows of `to`.
using Gather = void (*)(const std::byte *from, std::span<const int64_t> rows, int64_t width, std::byte *to);
/// The result is only for data that `checkConvertible` has passed.
Gather gatherFor(Element from, abi::DType to);

/// Whether no element is a NaN or an infinity.
bool isFinite(const Array &array);

} // namespace gradc::formats
