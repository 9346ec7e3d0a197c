// The order in which an epoch takes the rows.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace gradc::runner {

/// Shuffling data that is not in memory would read the disk a row at a time. So large data is cut into blocks of
/// neighbouring rows. The blocks are shuffled, and then the rows within each window of blocks. Small data is one block.
class Order {
public:
  static constexpr int64_t windowBlocks = 1024;

  /// The rows in a block of such data, or 0 for all. It never depends on the machine, and so neither does the order.
  static int64_t blockRowsFor(int64_t rows, int64_t rowBytes);

  Order() = default;
  /// Starts in the data's order.
  Order(int64_t rows, int64_t blockRows);

  /// The order depends on nothing but the arguments and the blocks, so any epoch can be taken up again.
  void shuffle(uint64_t seed, int64_t epoch);

  /// The rows from place `first` on, until the next call. Past its end, the order starts again.
  std::span<const int64_t> at(int64_t first, size_t count) {
    if (first >= windowStart && first - windowStart + count <= window.size())
      return {window.data() + (first - windowStart), count};
    return assemble(first, count);
  }

  int64_t blockRows() const { return rowsInBlock; }
  /// The numbers of the blocks, in the order that they are taken.
  const std::vector<int64_t> &blocks() const { return blockOrder; }

private:
  std::span<const int64_t> assemble(int64_t first, size_t count);
  void moveWindowTo(int64_t place);
  /// How many rows the first `count` blocks of the order have.
  int64_t rowsBefore(int64_t count) const;

  int64_t rows = 0, rowsInBlock = 1;
  bool shuffled = false;
  uint64_t seed = 0, stream = 0;
  std::vector<int64_t> blockOrder;
  /// The place in `blockOrder` of the data's last block, which may be short.
  int64_t placeOfLast = 0;
  int64_t windowStart = 0;
  std::vector<int64_t> window, assembled;
};

} // namespace gradc::runner
