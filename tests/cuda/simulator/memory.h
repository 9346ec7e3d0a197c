// Memory that knows who last wrote and read each byte.
#pragma once

#include "tests/cuda/simulator/kernel.h"

namespace simulator {

/// One thread's work between two barriers. Stamps rise through the blocks and launches, which run one by one.
using Stamp = uint32_t;
constexpr Stamp never = 0, earlier = 1;

/// The first stamps of what is running now.
struct Clock {
  Stamp launch, block, interval;
  /// Stands for two or more threads of this interval.
  Stamp several;
};

struct Region {
  /// Its bytes start out as NaNs.
  Region(uint64_t base, uint64_t size);
  bool holds(uint64_t address, uint64_t bytes) const { return bytes <= size && address - base <= size - bytes; }

  uint64_t base, size;
  std::vector<uint8_t> bytes;
  std::vector<Stamp> writers, readers;
};

/// Global memory. Its addresses are never valid on the host.
class Memory {
public:
  static constexpr uint64_t firstAddress = 1ULL << 52;

  uint64_t allocate(uint64_t size);
  bool release(uint64_t address);
  uint64_t allocated() const;
  /// Null unless one allocation holds all the bytes.
  Region *find(uint64_t address, uint64_t size);
  Region &at(uint64_t address, uint64_t size);

  void write(uint64_t to, const void *from, uint64_t size);
  void read(void *to, uint64_t from, uint64_t size);
  /// Unwritten bytes stay unwritten in the copy.
  void copy(uint64_t to, uint64_t from, uint64_t size);

  void startLaunch();
  void startBlock() { clock.block = clock.several + 1; }
  void startInterval(unsigned threads);

  Clock clock = {earlier, earlier, earlier, earlier};

private:
  std::map<uint64_t, Region> regions;
  uint64_t nextAddress = firstAddress;
};

} // namespace simulator
