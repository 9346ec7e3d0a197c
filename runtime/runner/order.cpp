#include "runtime/runner/order.h"

#include "runtime/runner/random.h"

#include <algorithm>
#include <numeric>

namespace gradc::runner {
namespace {

/// A solid-state disk reads scattered blocks of this size about as fast as a whole file.
constexpr int64_t blockBytes = 64 << 10;
constexpr int64_t largeBytes = 256 << 20;

/// Fisher and Yates's shuffle, inside out: adds `count` numbers from `first` to the `filled` that `places` has.
void shuffleIn(int64_t *places, int64_t filled, int64_t first, int64_t count, Random &shared) {
  Random random = shared; // A copy stays in a register.
  for (int64_t i = 0; i < count; ++i) {
    uint64_t place = random.below(filled + i + 1);
    places[filled + i] = places[place];
    places[place] = first + i;
  }
  shared = random;
}

} // namespace

int64_t Order::blockRowsFor(int64_t rows, int64_t rowBytes) {
  return rows * rowBytes <= largeBytes ? 0 : std::max<int64_t>(blockBytes / rowBytes, 1);
}

Order::Order(int64_t rows, int64_t blockRows)
    : rows(rows), rowsInBlock(blockRows > 0 ? std::min(blockRows, rows) : rows),
      blockOrder((rows - 1) / rowsInBlock + 1), placeOfLast(std::ssize(blockOrder) - 1) {
  std::iota(blockOrder.begin(), blockOrder.end(), 0);
}

void Order::shuffle(uint64_t newSeed, int64_t epoch) {
  shuffled = true;
  seed = newSeed;
  stream = epoch;
  if (int64_t count = std::ssize(blockOrder); count > 1) {
    Random random(seed, ~stream);
    shuffleIn(blockOrder.data(), 0, 0, count, random);
    placeOfLast = std::ranges::find(blockOrder, count - 1) - blockOrder.begin();
  }
  moveWindowTo(0);
}

std::span<const int64_t> Order::assemble(int64_t first, size_t count) {
  assembled.clear();
  for (int64_t place = first % rows; assembled.size() < count;) {
    if (place < windowStart || place >= windowStart + std::ssize(window))
      moveWindowTo(place);
    auto from = window.begin() + (place - windowStart);
    int64_t taken = std::min<int64_t>(window.end() - from, count - assembled.size());
    assembled.insert(assembled.end(), from, from + taken);
    place = place + taken == rows ? 0 : place + taken;
  }
  return assembled;
}

int64_t Order::rowsBefore(int64_t count) const {
  return count * rowsInBlock - (count > placeOfLast ? std::ssize(blockOrder) * rowsInBlock - rows : 0);
}

void Order::moveWindowTo(int64_t place) {
  // The windows are equally large, so that an epoch does not end on the rows of a few blocks.
  int64_t count = std::ssize(blockOrder), windows = (count - 1) / windowBlocks + 1;
  auto firstBlock = [&](int64_t number) { return windows == 1 ? number * count : number * count / windows; };
  int64_t number = 0;
  while (rowsBefore(firstBlock(number + 1)) <= place)
    ++number;
  int64_t begin = firstBlock(number), end = firstBlock(number + 1);
  windowStart = rowsBefore(begin);
  window.resize(rowsBefore(end) - windowStart);
  if (!shuffled)
    return std::iota(window.begin(), window.end(), windowStart);
  Random random(seed, stream + (static_cast<uint64_t>(number) << 40));
  for (int64_t i = begin; i < end; ++i)
    shuffleIn(window.data(), rowsBefore(i) - windowStart, blockOrder[i] * rowsInBlock,
              rowsBefore(i + 1) - rowsBefore(i), random);
}

} // namespace gradc::runner
