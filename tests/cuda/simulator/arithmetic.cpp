// Instructions that compute within one lane and one type.
#include "tests/cuda/simulator/warp.h"

#include <algorithm>
#include <functional>

namespace simulator {
namespace {

using Bits = Types<uint16_t, uint32_t, uint64_t>;
using Logical = Types<bool, uint16_t, uint32_t, uint64_t>;
using Integers = Types<int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t>;
using Floats = Types<Half, BFloat, float, double>;
using WideFloats = Types<float, double>;

template <typename T>
constexpr uint32_t widthOf = 8 * sizeof(T);
/// Holds any product of two Ts.
template <typename T>
using Product = std::conditional_t<sizeof(T) == 8, std::conditional_t<std::is_signed_v<T>, __int128, __uint128_t>,
                                   std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>;
template <typename T>
using Doubled = std::conditional_t<sizeof(T) == 2, uint32_t, uint64_t>;

template <typename Set, typename F>
Step unary(std::string_view type, F) {
  return Set::with(type, []<typename T>(T) { return lanewise<T, T>(F()); });
}
template <typename Set, typename F>
Step binary(std::string_view type, F) {
  return Set::with(type, []<typename T>(T) { return lanewise<T, T, T>(F()); });
}
template <typename Set, typename F>
Step ternary(std::string_view type, F) {
  return Set::with(type, []<typename T>(T) { return lanewise<T, T, T, T>(F()); });
}
template <typename Set, typename F>
Step test(std::string_view type, F) {
  return Set::with(type, []<typename T>(T) { return lanewise<bool, T, T>(F()); });
}

/// The untyped name of as many bits as `type` has.
std::string bitsOf(std::string_view type) {
  return type == "pred" ? "pred" : "b" + std::string(type.substr(type.size() - 2));
}

uint32_t permute(uint32_t a, uint32_t b, uint32_t selectors) {
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i) {
    uint32_t selector = selectors >> 4 * i, byte = (selector & 4 ? b : a) >> 8 * (selector & 3) & 0xff;
    result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}

uint64_t lowBits(uint32_t count) { return count >= 64 ? ~0ULL : (1ULL << count) - 1; }

template <typename T>
T extractField(T a, uint32_t position, uint32_t length) {
  position &= 0xff, length &= 0xff;
  if (length == 0 || (std::is_unsigned_v<T> && position >= widthOf<T>))
    return 0;
  T shifted = a >> std::min(position, widthOf<T> - 1);
  bool negative = std::is_signed_v<T> && (shifted >> (std::min(length, widthOf<T>) - 1) & 1);
  return negative ? shifted | ~lowBits(length) : shifted & lowBits(length);
}

template <typename T>
T insertField(T field, T base, uint32_t position, uint32_t length) {
  position &= 0xff, length &= 0xff;
  if (position >= widthOf<T>)
    return base;
  T mask = lowBits(length) << position;
  return (base & ~mask) | (field << position & mask);
}

template <bool left, bool wrap>
Step funnelShift(std::string_view type) {
  return ternary<Types<uint32_t>>(type, [](uint32_t low, uint32_t high, uint32_t count) {
    uint64_t both = uint64_t{high} << 32 | low;
    count = wrap ? count % 32 : std::min(count, 32U);
    return left ? both << count >> 32 : both >> count;
  });
}

Step decodeBitwise(std::string_view stem, std::string_view type) {
  using Words = Types<uint32_t, uint64_t>;
  if (stem == "selp")
    return Bits::with(bitsOf(type), []<typename T>(T) {
      return lanewise<T, T, T, bool>([](T a, T b, bool first) { return first ? a : b; });
    });
  if (stem == "and")
    return binary<Logical>(type, std::bit_and());
  if (stem == "or")
    return binary<Logical>(type, std::bit_or());
  if (stem == "xor")
    return binary<Logical>(type, std::bit_xor());
  if (stem == "not")
    return type == "pred" ? lanewise<bool, bool>(std::logical_not()) : unary<Bits>(type, std::bit_not());
  if (stem == "shl")
    return Bits::with(type, []<typename T>(T) {
      return lanewise<T, T, uint32_t>([](T a, uint32_t count) { return count < widthOf<T> ? a << count : 0; });
    });
  if (stem == "shr")
    return Integers::with(type, []<typename T>(T) {
      return lanewise<T, T, uint32_t>([](T a, uint32_t count) {
        return std::is_signed_v<T> || count < widthOf<T> ? a >> std::min(count, widthOf<T> - 1) : 0;
      });
    });
  if (stem == "shf.l.wrap")
    return funnelShift<true, true>(type);
  if (stem == "shf.r.wrap")
    return funnelShift<false, true>(type);
  if (stem == "shf.l.clamp")
    return funnelShift<true, false>(type);
  if (stem == "shf.r.clamp")
    return funnelShift<false, false>(type);
  if (stem == "prmt")
    return ternary<Types<uint32_t>>(type, [](auto... operands) { return permute(operands...); });
  if (stem == "bfe")
    return Types<int32_t, uint32_t, int64_t, uint64_t>::with(type, []<typename T>(T) {
      return lanewise<T, T, uint32_t, uint32_t>([](auto... operands) { return extractField(operands...); });
    });
  if (stem == "bfi")
    return Words::with(type, []<typename T>(T) {
      return lanewise<T, T, T, uint32_t, uint32_t>([](auto... operands) { return insertField(operands...); });
    });
  if (stem == "clz")
    return Words::with(type, []<typename T>(T) { return lanewise<int, T>([](T a) { return std::countl_zero(a); }); });
  return nullptr;
}

/// One word of a longer sum or difference. A borrow counts as a carry.
template <typename Operation, bool carryIn, bool carryOut>
Step withCarry(std::string_view type) {
  return Types<uint32_t, uint64_t>::with(bitsOf(type), []<typename T>(T) -> Step {
    return [](Warp &warp, const Instruction &instruction) {
      const Row &a = warp.rows[instruction.operands[1]], &b = warp.rows[instruction.operands[2]];
      std::array<Product<T>, warpSize> exact;
      assign<T>(warp, instruction.operands[0], [&](int lane) {
        bool carry = carryIn && get<bool>(warp.rows[carryRow], lane);
        return exact[lane] = Operation()(get<T>(a, lane), Product<T>{get<T>(b, lane)} + carry);
      });
      if constexpr (carryOut)
        assign<bool>(warp, carryRow, [&](int lane) { return exact[lane] >> widthOf<T> != 0; });
    };
  });
}

template <typename Operation>
Step decodeCarry(std::string_view suffix, std::string_view type) {
  return suffix == ".cc"    ? withCarry<Operation, false, true>(type)
         : suffix == "c.cc" ? withCarry<Operation, true, true>(type)
         : suffix == "c"    ? withCarry<Operation, true, false>(type)
                            : nullptr;
}

Step decodeInteger(std::string_view stem, std::string_view type) {
  using Short = Types<int16_t, uint16_t, int32_t, uint32_t>;
  if (stem == "add")
    return binary<Bits>(bitsOf(type), std::plus());
  if (stem == "sub")
    return binary<Bits>(bitsOf(type), std::minus());
  if (stem.starts_with("add"))
    return decodeCarry<std::plus<>>(stem.substr(3), type);
  if (stem.starts_with("sub"))
    return decodeCarry<std::minus<>>(stem.substr(3), type);
  if (stem == "neg")
    return unary<Bits>(bitsOf(type), std::negate());
  if (stem == "mul.lo")
    return binary<Bits>(bitsOf(type), std::multiplies());
  if (stem == "mad.lo")
    return ternary<Bits>(bitsOf(type), [](auto a, auto b, auto c) { return a * b + c; });
  if (stem == "mul.hi")
    return binary<Integers>(type, []<typename T>(T a, T b) { return Product<T>{a} * b >> widthOf<T>; });
  if (stem == "mul.wide")
    return Short::with(
        type, []<typename T>(T) { return lanewise<Doubled<T>, T, T>([](T a, T b) { return Product<T>{a} * b; }); });
  if (stem == "mad.wide")
    return Short::with(type, []<typename T>(T) {
      return lanewise<Doubled<T>, T, T, Doubled<T>>([](T a, T b, Doubled<T> c) { return Product<T>{a} * b + c; });
    });
  // A GPU does not trap on division, and leaves the result of dividing by zero unspecified.
  if (stem == "div")
    return binary<Integers>(type, []<typename T>(T a, T b) { return b == 0 ? -1 : b < 0 && b == -1 ? -a : a / b; });
  if (stem == "rem")
    return binary<Integers>(type, []<typename T>(T a, T b) { return b == 0 ? -1 : b < 0 && b == -1 ? 0 : a % b; });
  if (stem == "abs")
    return unary<Integers>(type, [](auto a) { return a < 0 ? -a : a; });
  if (stem == "min")
    return binary<Integers>(type, [](auto a, auto b) { return std::min(a, b); });
  if (stem == "max")
    return binary<Integers>(type, [](auto a, auto b) { return std::max(a, b); });
  return nullptr;
}

/// +0 counts as greater than -0.
template <bool greatest, bool keepNan>
Step extreme(std::string_view type) {
  return binary<Floats>(type, [](auto first, auto second) {
    auto a = +first, b = +second;
    if (std::isunordered(a, b))
      return keepNan ? a + b : std::isnan(a) ? b : a;
    return (a == b ? std::signbit(a) : a < b) == greatest ? b : a;
  });
}

template <typename T>
constexpr T signBit = T{1} << (widthOf<T> - 1);

Step decodeFloat(std::string_view stem, std::string_view type) {
  if (stem == "add" || stem == "add.rn")
    return binary<Floats>(type, std::plus());
  if (stem == "sub" || stem == "sub.rn")
    return binary<Floats>(type, std::minus());
  if (stem == "mul" || stem == "mul.rn")
    return binary<Floats>(type, std::multiplies());
  if (stem == "fma.rn")
    return ternary<Floats>(type, [](auto a, auto b, auto c) { return std::fma(+a, +b, +c); });
  if (stem == "div.rn")
    return binary<WideFloats>(type, std::divides());
  if (stem == "rcp.rn")
    return unary<WideFloats>(type, [](auto a) { return 1 / a; });
  if (stem == "sqrt.rn")
    return unary<WideFloats>(type, [](auto a) { return std::sqrt(a); });
  if (stem == "neg")
    return unary<Bits>(bitsOf(type), []<typename T>(T a) { return a ^ signBit<T>; });
  if (stem == "abs")
    return unary<Bits>(bitsOf(type), []<typename T>(T a) { return a & ~signBit<T>; });
  if (stem == "copysign")
    return binary<Bits>(bitsOf(type), []<typename T>(T sign, T a) { return (sign & signBit<T>) | (a & ~signBit<T>); });
  if (stem == "min")
    return extreme<false, false>(type);
  if (stem == "max")
    return extreme<true, false>(type);
  if (stem == "min.NaN")
    return extreme<false, true>(type);
  if (stem == "max.NaN")
    return extreme<true, true>(type);
  return nullptr;
}

/// `Compare`, which also holds for NaNs if the relation's name ends in "u".
template <typename Compare>
Step comparison(std::string_view suffix, std::string_view type) {
  if (suffix == "u")
    return test<Floats>(type, [](auto a, auto b) { return std::isunordered(+a, +b) || Compare()(+a, +b); });
  if (!suffix.empty())
    return nullptr;
  Step step = test<Floats>(type, [](auto a, auto b) { return !std::isunordered(+a, +b) && Compare()(+a, +b); });
  return step ? step : test<Integers>(type, Compare());
}

Step decodeComparison(std::string_view relation, std::string_view type) {
  if (relation == "nan")
    return test<Floats>(type, [](auto a, auto b) { return std::isunordered(+a, +b); });
  if (relation == "num")
    return test<Floats>(type, [](auto a, auto b) { return !std::isunordered(+a, +b); });
  static const std::map<std::string_view, Step (*)(std::string_view, std::string_view)> relations = {
      {"eq", comparison<std::equal_to<>>}, {"ne", comparison<std::not_equal_to<>>},
      {"lt", comparison<std::less<>>},     {"le", comparison<std::less_equal<>>},
      {"gt", comparison<std::greater<>>},  {"ge", comparison<std::greater_equal<>>}};
  auto found = relations.find(relation.substr(0, 2));
  return found == relations.end() ? nullptr : found->second(relation.substr(2), type);
}

} // namespace

Step decodeArithmetic(const Opcode &opcode) {
  auto [stem, type, results, operands] = opcode;
  if (results != 1 || type.size() < 3 || type.ends_with("x2"))
    return nullptr;
  if (stem.starts_with("setp."))
    return decodeComparison(stem.substr(5), type);
  if (Step step = decodeBitwise(stem, type))
    return step;
  return type.find('f') == type.npos ? decodeInteger(stem, type) : decodeFloat(stem, type);
}

} // namespace simulator
