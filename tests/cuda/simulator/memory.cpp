#include "tests/cuda/simulator/memory.h"

#include <algorithm>
#include <cstring>

namespace simulator {

Region::Region(uint64_t base, uint64_t size)
    : base(base), size(size), bytes(size, 0xff), writers(size, never), readers(size, never) {}

uint64_t Memory::allocate(uint64_t size) {
  // An odd multiple of 256 is all that the driver promises, and the gap catches overruns.
  constexpr uint64_t gap = 1ULL << 32;
  uint64_t address = nextAddress + 256;
  nextAddress += (size / gap + 2) * gap;
  regions.try_emplace(address, address, size);
  return address;
}

bool Memory::release(uint64_t address) { return regions.erase(address) != 0; }

uint64_t Memory::allocated() const {
  uint64_t total = 0;
  for (const auto &[address, region] : regions)
    total += region.size;
  return total;
}

Region *Memory::find(uint64_t address, uint64_t size) {
  auto after = regions.upper_bound(address);
  if (after == regions.begin())
    return nullptr;
  Region &region = std::prev(after)->second;
  return region.holds(address, size) ? &region : nullptr;
}

Region &Memory::at(uint64_t address, uint64_t size) {
  if (Region *region = find(address, size))
    return *region;
  throw Fault("a copy of " + std::to_string(size) + " bytes is out of bounds of global memory");
}

void Memory::write(uint64_t to, const void *from, uint64_t size) {
  Region &region = at(to, size);
  std::memcpy(region.bytes.data() + (to - region.base), from, size);
  std::fill_n(region.writers.data() + (to - region.base), size, earlier);
}

void Memory::read(void *to, uint64_t from, uint64_t size) {
  Region &region = at(from, size);
  std::memcpy(to, region.bytes.data() + (from - region.base), size);
}

void Memory::copy(uint64_t to, uint64_t from, uint64_t size) {
  if (to < from + size && from < to + size)
    throw Fault("a copy overlaps its source");
  Region &target = at(to, size), &source = at(from, size);
  std::copy_n(source.bytes.data() + (from - source.base), size, target.bytes.data() + (to - target.base));
  std::copy_n(source.writers.data() + (from - source.base), size, target.writers.data() + (to - target.base));
}

void Memory::startLaunch() {
  if (clock.several > 1U << 30) {
    for (auto &[address, region] : regions) {
      for (Stamp &writer : region.writers)
        writer = std::min(writer, earlier);
      std::ranges::fill(region.readers, never);
    }
    clock.several = earlier;
  }
  clock.launch = clock.several + 1;
}

void Memory::startInterval(unsigned threads) {
  clock.interval = clock.several + 1;
  clock.several = clock.interval + threads;
  if (clock.several < clock.launch)
    throw Fault("the launch passes more barriers than the simulator can count");
}

} // namespace simulator
