#include "runtime/runner/batches.h"

#include <sys/mman.h>
#include <unistd.h>

namespace gradc::runner {
namespace {

int64_t rowsOf(const Input &input) { return input.array.shape[0]; }
int64_t batchSizeOf(const Input &input) { return input.tensor->shape[0]; }

void checkCuttable(const Input &input) {
  const Shape &given = input.array.shape, wanted = shapeOf(*input.tensor);
  if (given.empty() || wanted.empty() || wanted[0] == 0)
    refuseShape(input);
  if (!fits({given.begin() + 1, given.end()}, {wanted.begin() + 1, wanted.end()}))
    refuseShape(input, 1);
  if (given[0] == 0)
    throw Error(input.label + " has no rows");
}

/// Beside inputs that go whole, a wrong shape could pass for more rows. So the axis must also look like the batch's:
/// a named dim, or as long as the first input's.
bool hasBatchAxis(const Input &input, const std::vector<Input> &inputs) {
  auto first = std::ranges::find_if(inputs, [](const Input &other) { return other.tensor->shape.size > 0; });
  return batchSizeOf(*first) == batchSizeOf(input) ||
         std::ranges::count(program().dims, batchSizeOf(input), &abi::Dim::size);
}

[[noreturn]] void refuseRows(const Input &input, const Input &leader, const std::string &advice) {
  auto rows = [](const Input &one) {
    return "the shape " + formats::toString(one.array.shape) + " for batches of " +
           formats::toString(shapeOf(*one.tensor));
  };
  throw Error(input.label + " has " + rows(input) + ", but " + leader.label + " has " + rows(leader) + "; " + advice);
}

void advise(const std::byte *start, size_t bytes, int advice) {
  static const uintptr_t pageBytes = getpagesize();
  uintptr_t before = reinterpret_cast<uintptr_t>(start) % pageBytes;
  madvise(const_cast<std::byte *>(start - before), before + bytes, advice);
}

void requestPages(const std::byte *start, size_t bytes) {
  // One request reads no more than the disk's read-ahead, which is seldom less than 128 KiB.
  constexpr size_t most = 120 << 10;
  for (size_t done = 0; done < bytes; done += most)
    advise(start + done, std::min(bytes - done, most), MADV_WILLNEED);
}

} // namespace

bool isWhole(const Input &input) { return fits(input.array.shape, shapeOf(*input.tensor)); }

Batches::Batches(Call &call, const std::vector<Input> &inputs, Shard shard) : shard(shard) {
  const Input *leader = nullptr;
  for (const Input &input : inputs) {
    if (isWhole(input))
      continue;
    checkCuttable(input);
    if (!hasBatchAxis(input, inputs))
      refuseShape(input);
    if (!leader) {
      leader = &input;
      rowCount = rowsOf(input);
      size = batchSizeOf(input);
    } else if (rowsOf(input) != rowCount || batchSizeOf(input) != size) {
      refuseRows(input, *leader,
                 "inputs that are cut into batches need the same number of rows and the same batch size");
    }
    const abi::Tensor &tensor = *input.tensor;
    columns.push_back({input.array, tensor.elements() / size, formats::gatherFor(input.array.element, tensor.dtype),
                       call.input(tensor)});
    modelRowBytes += tensor.bytes() / size;
  }

  for (const Input &input : inputs) {
    if (!isWhole(input))
      continue;
    if (leader && input.tensor->shape.size > 0 && batchSizeOf(input) == size)
      refuseRows(input, *leader,
                 "give both the same number of rows, or if the first is the same for every batch, make it a buffer of "
                 "the graph");
    call.setInput(*input.tensor, input.array);
  }

  setBlockRows(suitableBlockRows());
}

// The model's dtypes count, and not the file's, so that every form of the same data trains alike.
int64_t Batches::suitableBlockRows() const { return Order::blockRowsFor(rowCount, modelRowBytes); }

void Batches::shuffle(uint64_t seed, int64_t epoch) {
  order.shuffle(seed, epoch);
  if (order.blocks().size() == 1)
    return;
  nextReadAhead = blocksRead = 0;
  // What the system would read around a missing page belongs to other windows, and would push this one out of memory.
  for (const Column &column : columns)
    advise(column.array.data.get(), column.array.bytes(), MADV_RANDOM);
}

void Batches::readAhead(int64_t place) {
  int64_t blockRows = order.blockRows(), reached = place / blockRows;
  int64_t end = std::min(reached + Order::windowBlocks + 1, std::ssize(order.blocks()));
  for (blocksRead = std::max(blocksRead, reached - Order::windowBlocks); blocksRead < end; ++blocksRead) {
    int64_t first = order.blocks()[blocksRead] * blockRows, count = std::min(blockRows, rowCount - first);
    for (const Column &column : columns) {
      int64_t rowBytes = column.width * formats::infoOf(column.array.element).size;
      requestPages(column.array.data.get() + first * rowBytes, count * rowBytes);
    }
  }
  nextReadAhead = (reached + 1) * blockRows;
}

} // namespace gradc::runner
