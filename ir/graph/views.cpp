// Each view as a map from the result's index to the operand's.
#include "ir/graph/dialect.h"

namespace gradc {

Indices BroadcastOp::operandIndex(IndexSpace &, const Indices &index) {
  Indices source;
  for (int64_t dim : getDims())
    source.push_back(index[dim]);
  return source;
}

Indices TransposeOp::operandIndex(IndexSpace &, const Indices &index) {
  Indices source(index.size());
  for (auto [dim, coordinate] : llvm::zip_equal(getPermutation(), index))
    source[dim] = coordinate;
  return source;
}

Indices ReshapeOp::operandIndex(IndexSpace &space, const Indices &index) {
  Dims from = shapeOf(getInput()), to = shapeOf(getResult());
  Indices source;
  // The shortest runs of dimensions that hold the same elements are mapped one by one.
  for (size_t first = 0; source.size() < from.size();) {
    Dims run = from.slice(source.size(), 1);
    size_t count = 0;
    while (product(run) != product(to.slice(first, count))) {
      if (product(to.slice(first, count)) < product(run))
        ++count;
      else
        run = from.slice(source.size(), run.size() + 1);
    }
    Index position = IndexSpace::linearize(llvm::ArrayRef(index).slice(first, count), to.slice(first, count));
    llvm::append_range(source, space.delinearize(position, run));
    first += count;
  }
  return source;
}

Indices SliceOp::operandIndex(IndexSpace &, const Indices &index) {
  Indices source;
  for (auto [coordinate, start, step] : llvm::zip_equal(index, getStarts(), getSteps()))
    source.push_back(coordinate * step + start);
  return source;
}

/// It means nothing where the result is the fill.
Indices PadOp::operandIndex(IndexSpace &space, const Indices &index) {
  Indices source;
  for (auto [coordinate, start, step] : llvm::zip_equal(index, getStarts(), getSteps()))
    source.push_back(space.quotient(coordinate - start, step));
  return source;
}

Indices WindowOp::operandIndex(IndexSpace &, const Indices &index) {
  Indices source(index.begin(), index.end() - 1);
  source[getDim()] = index[getDim()] * getStride() + index.back() * getDilation();
  return source;
}

} // namespace gradc
