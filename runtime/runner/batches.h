// Cuts data into batches along its first axis, converting each straight into the model's input buffers.
#pragma once

#include "runtime/formats/convert.h"
#include "runtime/runner/data.h"
#include "runtime/runner/order.h"

#include <algorithm>

namespace gradc::runner {

/// Each step takes a batch for each of `count` processes, and this one's is at `index`.
struct Shard {
  int index = 0;
  int count = 1;
};

/// Whether `input` has just its compiled shape, so that every step gets all of it.
bool isWhole(const Input &input);

class Batches {
public:
  /// Inputs that are not cut go into `call` now, and stay for every step. The rows start in the data's order.
  Batches(Call &call, const std::vector<Input> &inputs, Shard shard = {});

  /// Both are 1 if the data has just the compiled shapes.
  int64_t rows() const { return rowCount; }
  int64_t batchSize() const { return size; }
  bool cuts() const { return !columns.empty(); }
  int64_t rowsPerStep() const { return size * shard.count; }
  int64_t steps() const { return (rowCount - 1) / rowsPerStep() + 1; }
  /// The rows of this step's batch that are its own. The rest, from the start of the order, only fill it up.
  int64_t ownRows(int64_t step) const { return std::clamp<int64_t>(rowCount - firstOf(step), 0, size); }

  /// See `Order`. A resumed run keeps the blocks that it started with.
  int64_t suitableBlockRows() const;
  void setBlockRows(int64_t blockRows) { order = Order(rowCount, blockRows); }
  void shuffle(uint64_t seed, int64_t epoch);

  void feed(int64_t step) {
    int64_t first = firstOf(step);
    if (first >= nextReadAhead)
      readAhead(first);
    std::span<const int64_t> chosen = order.at(first, size);
    for (const Column &column : columns)
      column.gather(column.array.data.get(), chosen, column.width, column.buffer);
  }

private:
  struct Column {
    Array array;
    int64_t width;
    formats::Gather gather;
    std::byte *buffer;
  };

  int64_t firstOf(int64_t step) const { return step * rowsPerStep() + shard.index * size; }
  /// Has the system read the blocks of the next window while the steps use this one.
  void readAhead(int64_t place);

  Shard shard;
  int64_t rowCount = 1;
  int64_t size = 1;
  int64_t modelRowBytes = 0;
  std::vector<Column> columns;
  Order order;
  int64_t nextReadAhead = INT64_MAX, blocksRead = 0;
};

} // namespace gradc::runner
