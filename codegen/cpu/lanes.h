// Which axis a row kernel's vectors run along, and how wide they are.
#pragma once

#include "codegen/cpu/kernel.h"

namespace gradc::cpu {

struct LaneChoice {
  /// -1 for scalars.
  int axis = -1;
  int64_t width = 1;
  /// The row's axis if some accesses are turned, as in turning.h, or else -1.
  int turnedRow = -1;
  /// A guess, for the whole kernel.
  double cycles = 0;

  bool turns(const Nest &nest, const Nest::Node &node) const;
  bool turns(const Nest &nest, const Nest::Store &store) const;
};

/// An elementwise kernel that transposes is given a row here, so that it can be turned.
LaneChoice chooseLanes(Nest &nest, const Target &target);

} // namespace gradc::cpu
