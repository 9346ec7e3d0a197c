// Seeded random numbers. The standard library's distributions differ between implementations, so these are our own.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

namespace gradc::runner {

/// SplitMix64. Each `stream` of a seed is a sequence of its own.
class Random {
public:
  Random(uint64_t seed, uint64_t stream) : state(mix(mix(seed) + stream)) {}

  uint64_t next() { return mix(state += 0x9e3779b97f4a7c15); }
  uint64_t below(uint64_t bound) { return static_cast<unsigned __int128>(next()) * bound >> 64; }

  /// By Box and Muller's method.
  double normal() {
    double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

private:
  static uint64_t mix(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }

  uint64_t state;
};

} // namespace gradc::runner
