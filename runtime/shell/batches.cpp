#include "runtime/shell/batches.h"

#include "runtime/shell/random.h"

#include <algorithm>
#include <numeric>

namespace gradc::shell {
namespace {

bool isWhole(const Input &input) { return fits(input.array.shape, shapeOf(*input.tensor)); }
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

} // namespace

Batches::Batches(Call &call, const std::vector<Input> &inputs) {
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

  order.resize(steps() * size);
  std::iota(order.begin(), order.end(), 0);
  fillLastBatch();
}

void Batches::shuffle(uint64_t seed, int64_t epoch) {
  Random random(seed, epoch);
  // Fisher and Yates's shuffle, inside out.
  for (int64_t row = 0; row < rowCount; ++row) {
    uint64_t place = random.below(row + 1);
    order[row] = order[place];
    order[place] = row;
  }
  fillLastBatch();
}

void Batches::fillLastBatch() {
  for (size_t i = rowCount; i < order.size(); ++i)
    order[i] = order[i - rowCount];
}

} // namespace gradc::shell
