// mov and cvt.
#include "tests/cuda/simulator/warp.h"

#include <functional>
#include <limits>

namespace simulator {
namespace {

using Integers = Types<int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t>;
using Floats = Types<Half, BFloat, float, double>;

template <typename Whole, typename Part>
Step pack() {
  return lanewise<Whole, Part, Part>([](Part low, Part high) { return Whole{high} << 8 * sizeof(Part) | low; });
}

template <typename Whole, typename Part>
void unpack(Warp &warp, const Instruction &instruction) {
  const Row &whole = warp.rows[instruction.operands[2]];
  for (int i = 0; i < 2; ++i)
    assign<Part>(warp, instruction.operands[i],
                 [&](int lane) { return get<Whole>(whole, lane) >> i * 8 * sizeof(Part); });
}

Step decodeMove(const Opcode &opcode) {
  if (opcode.operands == 2)
    return opcode.type.ends_with("64") ? lanewise<uint64_t, uint64_t>(std::identity())
                                       : lanewise<uint32_t, uint32_t>(std::identity());
  if (opcode.operands == 3 && opcode.type == "b32")
    return opcode.results == 1 ? pack<uint32_t, uint16_t>() : unpack<uint32_t, uint16_t>;
  if (opcode.operands == 3 && opcode.type == "b64")
    return opcode.results == 1 ? pack<uint64_t, uint32_t>() : unpack<uint64_t, uint32_t>;
  return nullptr;
}

template <typename To, typename From>
Step cast(std::string_view to, std::string_view from) {
  return To::with(to, [&]<typename T>(T) {
    return From::with(from, []<typename F>(F) { return lanewise<T, F>([](F a) { return +a; }); });
  });
}

template <typename T, typename F>
T saturate(F whole) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(whole))
    return sizeof(T) == 8 || sizeof(F) == 8 ? static_cast<T>(1ULL << (8 * sizeof(T) - 1)) : 0;
  if (whole <= static_cast<F>(Limits::min()))
    return Limits::min();
  return whole >= static_cast<F>(Limits::max()) ? Limits::max() : static_cast<T>(whole);
}

/// Rounds a float to a whole number, of its own type or of an integer type.
template <typename Round>
Step toWhole(std::string_view to, std::string_view from, Round) {
  return Floats::with(from, [&]<typename F>(F) {
    using Wide = std::conditional_t<sizeof(F) == 8, double, float>;
    if (to == from)
      return lanewise<F, F>([](Wide a) { return Round()(a); });
    return Integers::with(to,
                          []<typename T>(T) { return lanewise<T, F>([](Wide a) { return saturate<T>(Round()(a)); }); });
  });
}

/// The first source goes into the upper half.
template <typename T>
Step toPair() {
  return lanewise<uint32_t, float, float>([](float high, float low) { return T(high).bits << 16 | T(low).bits; });
}

Step decodeCvt(std::string_view rounding, std::string_view to, std::string_view from) {
  if (rounding.empty()) {
    Step step = cast<Integers, Integers>(to, from);
    return step ? step : cast<Types<float, double>, Floats>(to, from);
  }
  if (rounding == ".rn" && from == "f32" && (to == "f16x2" || to == "bf16x2"))
    return to == "f16x2" ? toPair<Half>() : toPair<BFloat>();
  if (rounding == ".rn") {
    Step step = cast<Floats, Integers>(to, from);
    return step ? step : cast<Floats, Floats>(to, from);
  }
  if (rounding == ".rna" && to == "tf32" && from == "f32")
    return lanewise<uint32_t, uint32_t>(
        [](uint32_t a) { return (std::isnan(std::bit_cast<float>(a)) ? 0x7fffffff : a + 0x1000) & ~0x1fffU; });
  if (rounding == ".rni")
    return toWhole(to, from, [](auto a) { return std::nearbyint(a); });
  if (rounding == ".rzi")
    return toWhole(to, from, [](auto a) { return std::trunc(a); });
  if (rounding == ".rmi")
    return toWhole(to, from, [](auto a) { return std::floor(a); });
  if (rounding == ".rpi")
    return toWhole(to, from, [](auto a) { return std::ceil(a); });
  return nullptr;
}

} // namespace

Step decodeConversion(const Opcode &opcode) {
  std::string_view stem = opcode.stem;
  // Parameters are rows.
  if (stem == "mov" || stem == "ld.param")
    return decodeMove(opcode);
  if (!stem.starts_with("cvt."))
    return nullptr;
  size_t dot = stem.rfind('.');
  return decodeCvt(stem.substr(3, dot - 3), stem.substr(dot + 1), opcode.type);
}

} // namespace simulator
