// Which axis a row kernel's vectors run along, and how wide they are.
#pragma once

#include "codegen/cpu/turning.h"

namespace gradc::cpu {

struct LaneChoice {
  /// -1 for scalars.
  int axis = -1;
  int64_t width = 1;
  /// Whether accesses are turned where they can be.
  bool turns = false;
  /// With lanes along the row, how many rows go through each pass together.
  int64_t group = 1;
  /// This many neighbouring rows along `twinAxis` go side by side, each with totals of its own. They share loads, and
  /// hide each other's latency.
  int twinAxis = -1;
  int64_t twins = 1;
  /// A guess, for the whole kernel.
  double cycles = 0;

  /// `access` is a node or a store.
  std::optional<TurnedRows> turned(const Nest &nest, const auto &access) const {
    return turns ? TurnedRows::of(nest, access, axis, width) : std::nullopt;
  }
};

/// An elementwise kernel that transposes is given a row here, so that it can be turned.
LaneChoice chooseLanes(Nest &nest, const Target &target);

} // namespace gradc::cpu
