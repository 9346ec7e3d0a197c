// The most arithmetic and memory traffic that this machine gives, as measured now.
#pragma once

#include <map>

namespace gradc::runner {

struct Roofline {
  /// Zero `threads` means one for each usable processor. Memory is measured in sizes up to `mostBytes`.
  Roofline(int threads, double mostBytes);

  /// The bytes a second for a kernel that moves so many, and finds them in the nearest cache that they fit.
  double bandwidthFor(double bytes) const;

  int threads;
  /// Float32 operations a second, where a multiply-add is two.
  double flops;
  /// From the bytes that one pass moves, to bytes a second.
  std::map<double, double> bandwidths;
};

} // namespace gradc::runner
