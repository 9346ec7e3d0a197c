// Tensors as JSON text: a number, a bool, "nan", "inf" or "-inf", or lists of these nested to the tensor's rank.
#pragma once

#include "runtime/formats/array.h"

namespace gradc::formats {

/// The shape is that of the nesting, so it ends at the first empty list. Values convert as in convert.h.
Array parseLiteral(std::string_view json, abi::DType dtype);

/// Whether a literal of shape `literal` can stand for `shape`: `[]` spells the shapes [0] and [0, 3] alike.
bool spellsShape(const Shape &literal, const Shape &shape);

/// One element, in the fewest digits that give its bits back when they are read as a double and cast. A float always
/// has a point or an exponent, or is nan, inf or -inf. A 16-bit float gets the digits of the equal float32, since
/// fewer would be another number to any reader that does not cast.
std::string spell(const Array &array, int64_t index);

std::string toLiteral(const Array &array);

/// `text` as a JSON string.
std::string quoteJson(const std::string &text);
/// `text`, with the replacement character for what is not UTF-8.
std::string asUtf8(const std::string &text);

} // namespace gradc::formats
