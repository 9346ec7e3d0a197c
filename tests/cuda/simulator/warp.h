// What an instruction works on, and how a function of one lane's values becomes a step.
#pragma once

#include "tests/cuda/simulator/memory.h"

#include <bit>
#include <cmath>

namespace simulator {

struct Block {
  Memory &global;
  Region shared;
  /// Each thread's `localBytes`, one after the other.
  Region local;
  uint64_t localBytes;
};

struct Warp {
  Block *block;
  Row *rows;
  unsigned firstThread;
  uint32_t active;
};

/// "cvt.rn.f32.s32" has the stem "cvt.rn.f32" and the type "s32".
struct Opcode {
  std::string_view stem, type;
  /// How many registers its first operand has, and how many all have.
  int results, operands;
};

// Each gives null for an opcode that is not its own.
Step decodeArithmetic(const Opcode &opcode);
Step decodeConversion(const Opcode &opcode);
Step decodeAccess(const Opcode &opcode);
Step decodeCollective(const Opcode &opcode);

/// A 16-bit float. Its arithmetic is a double's, rounded at the end.
template <bool brain>
struct Narrow {
  Narrow() = default;
  Narrow(double value) {
    // Rounding to odd first keeps the second rounding from being a double one.
    auto nearest = static_cast<float>(value);
    auto odd = std::bit_cast<uint32_t>(nearest);
    odd = nearest == value ? odd : (odd - (std::abs(nearest) > std::abs(value))) | 1;
    bits = brain ? (odd + 0x7fff + (odd >> 16 & 1)) >> 16
                 : std::bit_cast<uint16_t>(static_cast<_Float16>(std::bit_cast<float>(odd)));
    bits = std::isnan(value) ? 0x7fff : bits;
  }
  operator double() const {
    return brain ? std::bit_cast<float>(uint32_t{bits} << 16) : static_cast<float>(std::bit_cast<_Float16>(bits));
  }
  uint16_t bits;
};
using Half = Narrow<false>;
using BFloat = Narrow<true>;

template <typename T>
T get(const Row &row, int lane) {
  if constexpr (sizeof(T) == 8)
    return std::bit_cast<T>(uint64_t{row.high[lane]} << 32 | row.low[lane]);
  else if constexpr (std::is_integral_v<T>)
    return static_cast<T>(row.low[lane]);
  else if constexpr (sizeof(T) == 4)
    return std::bit_cast<T>(row.low[lane]);
  else
    return std::bit_cast<T>(static_cast<uint16_t>(row.low[lane]));
}

/// Narrow integers are extended to 32 bits. A float32 NaN is the one that GPUs make, with every bit set but the sign.
template <typename T>
void set(Row &row, int lane, T value) {
  if constexpr (sizeof(T) == 8) {
    row.low[lane] = std::bit_cast<uint64_t>(value);
    row.high[lane] = std::bit_cast<uint64_t>(value) >> 32;
  } else if constexpr (std::is_integral_v<T>) {
    row.low[lane] = static_cast<std::conditional_t<std::is_signed_v<T>, int32_t, uint32_t>>(+value);
  } else if constexpr (sizeof(T) == 4) {
    row.low[lane] = std::isnan(value) ? 0x7fffffff : std::bit_cast<uint32_t>(value);
  } else {
    row.low[lane] = value.bits;
  }
}

/// Sets the active lanes of `row` to `value(lane)`, which is called for every lane first.
template <typename T, typename F>
void assign(Warp &warp, int row, F value) {
  Row result;
  for (int lane = 0; lane < warpSize; ++lane)
    set<T>(result, lane, value(lane));
  Row &target = warp.rows[row];
  uint32_t active = warp.active;
  auto blend = [&](auto &to, const auto &from) {
    for (int lane = 0; lane < warpSize; ++lane)
      to[lane] = active >> lane & 1 ? from[lane] : to[lane];
  };
  if (active == allLanes) {
    target.low = result.low;
    if constexpr (sizeof(T) == 8)
      target.high = result.high;
  } else {
    blend(target.low, result.low);
    if constexpr (sizeof(T) == 8)
      blend(target.high, result.high);
  }
}

/// The step that gives the first operand `F` of the others, in each lane.
template <typename Result, typename... Sources, typename F>
Step lanewise(F) {
  return [](Warp &warp, const Instruction &instruction) {
    [&]<size_t... i>(std::index_sequence<i...>) {
      std::array<const Row *, sizeof...(i)> sources = {&warp.rows[instruction.operands[i + 1]]...};
      assign<Result>(warp, instruction.operands[0],
                     [&](int lane) { return static_cast<Result>(F()(get<Sources>(*sources[i], lane)...)); });
    }(std::index_sequence_for<Sources...>());
  };
}

template <typename T>
bool isNamed(std::string_view type) {
  if constexpr (std::is_same_v<T, bool>)
    return type == "pred";
  if constexpr (std::is_same_v<T, BFloat>)
    return type == "bf16";
  std::string_view kinds = std::is_unsigned_v<T> ? "ub" : std::is_integral_v<T> ? "s" : "f";
  return kinds.find(type.front()) != kinds.npos && type.substr(1) == std::to_string(8 * sizeof(T));
}

template <typename... Ts>
struct Types {
  /// `make(T())` for the one of them that is called `type`, or else null.
  template <typename F>
  static Step with(std::string_view type, F make) {
    Step step = nullptr;
    ((step = isNamed<Ts>(type) ? make(Ts()) : step), ...);
    return step;
  }
};

} // namespace simulator
