#include "passes/memory/arena.h"

#include "ir/kernel/storage.h"

namespace gradc {

bool Arena::keptWhole(int64_t bytes) const {
  return shared && bytes >= costs.smallestWholePlaceBytes && bytes <= costs.largestWholePlaceBytes;
}

Arena::Place Arena::allocate(int64_t bytes) {
  auto slot = slots.lower_bound(bytes);
  if (!keptWhole(bytes) || slot == slots.end() || slot->first > costs.placeSlack * bytes) {
    int64_t start = takeGap(bytes);
    return {start, start, bytes};
  }
  // The last to be freed is the likeliest to be in cache.
  slot = std::prev(slots.upper_bound(slot->first));
  auto [length, start] = *slot;
  slots.erase(slot);
  return {start + (length - bytes) / 2 / placeAlignment * placeAlignment, start, length};
}

void Arena::release(Place place) {
  if (keptWhole(place.bytes))
    slots.emplace(place.bytes, place.start);
  else
    addGap(place.start, place.bytes);
}

/// Takes the smallest gap that fits, or else grows.
int64_t Arena::takeGap(int64_t bytes) {
  auto best = gaps.end();
  for (auto gap = gaps.begin(); gap != gaps.end(); ++gap)
    if (gap->second >= bytes && (best == gaps.end() || gap->second < best->second))
      best = gap;
  if (best == gaps.end()) {
    addGap(end, bytes);
    best = std::prev(gaps.end());
    end = best->first + bytes;
    best->second = bytes;
  }
  auto [offset, length] = *best;
  gaps.erase(best);
  if (length > bytes)
    gaps[offset + bytes] = length - bytes;
  return offset;
}

void Arena::addGap(int64_t offset, int64_t bytes) {
  if (auto next = gaps.find(offset + bytes); next != gaps.end()) {
    bytes += next->second;
    gaps.erase(next);
  }
  auto gap = gaps.emplace(offset, bytes).first;
  if (gap != gaps.begin() && std::prev(gap)->first + std::prev(gap)->second == offset) {
    std::prev(gap)->second += bytes;
    gaps.erase(gap);
  }
}

} // namespace gradc
