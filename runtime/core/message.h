// Error messages, put together without the C library.
#pragma once

#include "runtime/abi/abi.h"

namespace gradc::core {

/// What takes the place of a `%`.
struct Piece {
  Piece(const char *text) : kind(Kind::text), text(text) {}
  Piece(const abi::List<int64_t> &numbers) : kind(Kind::numbers), numbers(&numbers) {}
  template <typename Integer>
    requires(__is_integral(Integer) || __is_enum(Integer))
  Piece(Integer number) : kind(Kind::number), number(number) {}

  enum class Kind { text, numbers, number } kind;
  union {
    const char *text;
    const abi::List<int64_t> *numbers;
    int64_t number;
  };
};

[[gnu::cold]] void setError(abi::Model *model, const char *format, const Piece *pieces);

/// Gives the model its error, and returns `status`.
template <typename... Pieces>
[[gnu::always_inline]] inline int fail(abi::Model *model, abi::Status status, const char *format,
                                       const Pieces &...pieces) {
  const Piece list[] = {pieces..., ""};
  setError(model, format, list);
  return status;
}

} // namespace gradc::core
