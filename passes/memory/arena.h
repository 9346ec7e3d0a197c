// Hands out places in one block of memory whose size is known only at the end.
#pragma once

#include "codegen/target/costs.h"

#include <map>

namespace gradc {

class Arena {
public:
  /// Threads share a tensor out in equal parts, and a part that another core has last touched is slow to write. So in
  /// a `shared` arena, a tensor that caches could hold goes only to the middle of a place that held one much like it.
  Arena(const TargetModel &target, bool shared) : costs{target}, shared(shared) {}

  struct Place {
    int64_t offset;
    /// What it is part of.
    int64_t start, bytes;
  };
  /// `bytes` is a multiple of `placeAlignment`.
  Place allocate(int64_t bytes);
  void release(Place place);
  int64_t size() const { return end; }

private:
  bool keptWhole(int64_t bytes) const;
  int64_t takeGap(int64_t bytes);
  void addGap(int64_t offset, int64_t bytes);

  CpuCosts costs;
  bool shared;
  int64_t end = 0;
  /// Offset to length.
  std::map<int64_t, int64_t> gaps;
  /// Length to offset, of the free places that are kept whole.
  std::multimap<int64_t, int64_t> slots;
};

} // namespace gradc
