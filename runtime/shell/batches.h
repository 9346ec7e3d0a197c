// Cuts data into batches along its first axis, converting each straight into the model's input buffers.
#pragma once

#include "runtime/shell/data.h"
#include "runtime/shell/formats/convert.h"

namespace gradc::shell {

class Batches {
public:
  /// Inputs that are not cut go into `call` now, and stay for every step. The rows start in the data's order.
  Batches(Call &call, const std::vector<Input> &inputs);

  /// Both are 1 if the data has just the compiled shapes.
  int64_t rows() const { return rowCount; }
  int64_t batchSize() const { return size; }
  int64_t steps() const { return (rowCount + size - 1) / size; }

  /// The order depends on nothing but the arguments, so any epoch can be taken up again.
  void shuffle(uint64_t seed, int64_t epoch);

  void feed(int64_t step) {
    for (const Column &column : columns)
      column.gather(column.array.data.get(), {order.data() + step * size, static_cast<size_t>(size)}, column.width,
                    column.buffer);
  }

private:
  struct Column {
    Array array;
    int64_t width;
    formats::Gather gather;
    std::byte *buffer;
  };

  void fillLastBatch();

  int64_t rowCount = 1;
  int64_t size = 1;
  std::vector<Column> columns;
  std::vector<int64_t> order;
};

} // namespace gradc::shell
