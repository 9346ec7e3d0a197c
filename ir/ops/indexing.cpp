#include "ir/builder/graph.h"
#include "ir/ops/support/formulas.h"
#include "ir/ops/support/ops.h"

namespace gradc {

namespace {
/// The checked indices and the dims of a gather from a table, or a scatter into it.
struct Lookup {
  TensorList indices;
  Shape dims;

  Shape shape() const { return indices[0].shape(); }
  Tensor read(Tensor table) const { return prim::gather(table, indices, dims); }
  Tensor write(Combiner combiner, Tensor table, Tensor values) const {
    DType dtype = combiner == Combiner::replace ? table.dtype() : widened(table.dtype());
    if (dtype == DType::boolean && combiner == Combiner::add)
      combiner = Combiner::max;
    Tensor updates = conform(values, shape(), dtype);
    return convert(prim::scatter(combiner, convert(table, dtype), updates, indices, dims), table.dtype());
  }
};
} // namespace

/// As `gather`: `index` has the table's rank, and may be shorter along any dimension.
static Lookup elementsAt(Tensor table, int64_t dim, Tensor index) {
  dim = wrapDim(table, dim);
  requireRank(index, table.rank(), table.rank(), "index");
  Lookup lookup;
  for (int64_t each = 0; each < table.rank(); ++each) {
    if (each != dim && index.size(each) > table.size(each))
      fail("index is {0}, but it must fit in {1} apart from dim {2}", index, table, dim);
    bool follows = each != dim && index.size(each) == table.size(each);
    lookup.dims.push_back(follows ? each : -1);
    if (each == dim)
      lookup.indices.push_back(checkedIndices(index, table.size(dim), "an index"));
    else if (!follows)
      lookup.indices.push_back(prim::iota(index.shape(), each));
  }
  return lookup;
}

/// As NumPy's indexing: the indices broadcast together, and their shape takes the place of the dimensions that they
/// pick along if those are neighbours, and comes first if not.
static Lookup slicesAt(Tensor table, TensorList indices, bool fromEnd) {
  if (indices.size() > table.rank())
    fail("there are {0} indices, but the input is {1}", indices.size(), table);
  Shape picked;
  Lookup lookup;
  for (auto [dim, index] : llvm::enumerate(indices)) {
    if (!index)
      continue;
    if (index.dtype() == DType::boolean)
      fail("the mask {0} would give a size that depends on its values; use where or masked_fill", index);
    picked.push_back(dim);
    lookup.indices.push_back(checkedIndices(index, table.size(dim), "an index", fromEnd));
  }
  if (picked.empty())
    fail("at least one index must be a tensor");

  Shape common = broadcastShape(lookup.indices), rest = prim::otherDims(table.rank(), picked);
  int64_t at = picked.back() - picked.front() + 1 == picked.size() ? picked.front() : 0;
  Shape shape = sizesAt(table, rest);
  shape.insert(shape.begin() + at, common.begin(), common.end());
  lookup.dims.assign(table.rank(), -1);
  for (auto [place, dim] : llvm::enumerate(rest))
    lookup.dims[dim] = place < at ? place : place + common.size();
  for (Tensor &index : lookup.indices)
    index = prim::broadcast(stretch(index, common), shape, dimRange(at, at + common.size()));
  return lookup;
}

static Lookup slicesAlong(Tensor table, int64_t dim, Tensor index, bool fromEnd = false) {
  requireRank(index, 0, 1, "index");
  TensorList indices(existingDim(table, dim));
  indices.push_back(atleast_1d(index));
  return slicesAt(table, indices, fromEnd);
}

Tensor gather(Tensor input, int64_t dim, Tensor index, bool) {
  Tensor table = atleast_1d(input);
  Tensor picked = elementsAt(table, dim, atleast_1d(index)).read(table);
  return index.rank() == 0 ? squeeze(picked) : picked;
}

Tensor take(Tensor input, Tensor index) { return gradc::index(flatten(input), {index}); }

Tensor take_along_dim(Tensor input, Tensor indices, std::optional<int64_t> dim) {
  if (!dim)
    return gather(flatten(input), 0, flatten(indices));
  int64_t along = existingDim(input, *dim);
  requireRank(indices, input.rank(), input.rank(), "indices");
  Shape shape = broadcastShape({narrow(input, along, 0, 0), narrow(indices, along, 0, 0)});
  auto stretched = [&](Tensor each) {
    shape[along] = each.size(along);
    return stretch(each, shape);
  };
  Tensor table = stretched(input);
  return gather(table, along, stretched(where(indices < 0, indices + table.size(along), indices)));
}

Tensor index_select(Tensor input, int64_t dim, Tensor index) {
  if (input.rank() == 0)
    return reshape(index_select(atleast_1d(input), dim, index), {});
  return slicesAlong(input, dim, index).read(input);
}

Tensor index(Tensor input, TensorList indices) { return slicesAt(input, indices, true).read(input); }

Tensor embedding(Tensor input, Tensor weight, std::optional<int64_t> padding_idx, std::optional<double> max_norm,
                 double norm_type, bool scale_grad_by_freq, bool) {
  requireRank(weight, 2, 2, "weight");
  auto uses = [&] { return slicesAt(select(weight, 1, 0), {input}, false); };
  auto counts = [&] { return uses().write(Combiner::add, new_zeros(weight, weight.size(0)), 1); };
  if (max_norm) {
    // The rows in use shrink for good, and the gradient does not see it.
    Tensor lengths = linalg::vector_norm(weight, norm_type, 1);
    Tensor factors = where((counts() > 0) & (lengths > *max_norm), *max_norm / (lengths + 1e-7), 1);
    Tensor shrunk = surrogate(weight * unsqueeze(factors, 1), weight);
    Graph::current().assign(std::exchange(weight, shrunk), shrunk);
  }
  Tensor rows = slicesAt(weight, {input}, false).read(weight);
  if (scale_grad_by_freq)
    rows = surrogate(rows, rows / unsqueeze(uses().read(counts()), -1));
  if (padding_idx)
    rows = where(unsqueeze(input == wrapIndex(weight, 0, *padding_idx), -1), detach(rows), rows);
  return rows;
}

Tensor one_hot(Tensor tensor, int64_t num_classes) {
  if (num_classes < 1)
    fail("num_classes must be given, since a size cannot depend on the values");
  return long_(unsqueeze(checkedIndices(tensor, num_classes, "a class"), -1) == prim::iota(num_classes, 0));
}

/// Calls `body` with the lookup, the table and the part of `src` that `index` covers.
template <typename Body>
static Tensor scattering(Tensor input, int64_t dim, Tensor index, Tensor src, Body body) {
  Tensor table = atleast_1d(input);
  Lookup lookup = elementsAt(table, dim, atleast_1d(index));
  if (!src.isNumber()) {
    requireSameType(input, src);
    src = atleast_1d(src);
    if (src.rank() != table.rank() || !llvm::equal(lookup.shape(), src.shape(), std::less_equal()))
      fail("index is {0}, but it must fit in src, which is {1}", index, src);
    src = prim::slice(src, lookup.shape(), Shape(src.rank(), 0), Shape(src.rank(), 1));
  }
  return prim::reshape(body(lookup, table, src), input.shape());
}

Tensor scatter(Tensor input, int64_t dim, Tensor index, Tensor src, std::optional<ScatterUpdate> reduce) {
  Combiner combiner = !reduce ? Combiner::replace : reduce == ScatterUpdate::add ? Combiner::add : Combiner::mul;
  return scattering(input, dim, index, src, [&](const Lookup &lookup, Tensor table, Tensor part) {
    return lookup.write(combiner, table, part);
  });
}

Tensor scatter(Tensor input, int64_t dim, Tensor index, double value, std::optional<ScatterUpdate> reduce) {
  return scatter(input, dim, index, Tensor(value), reduce);
}

Tensor scatter_add(Tensor input, int64_t dim, Tensor index, Tensor src) {
  return scatter(input, dim, index, src, ScatterUpdate::add);
}

Tensor scatter_reduce(Tensor input, int64_t dim, Tensor index, Tensor src, ScatterReduction reduce, bool include_self) {
  constexpr Combiner combiners[] = {Combiner::add, Combiner::mul, Combiner::add, Combiner::max, Combiner::min};
  Combiner combiner = combiners[static_cast<int>(reduce)];
  return scattering(input, dim, index, src, [&](const Lookup &lookup, Tensor table, Tensor part) {
    Tensor hits = lookup.write(Combiner::add, zeros_like(table, DType::int64), 1);
    if (!include_self) {
      mlir::Attribute identity = prim::identityOf(combiner, table.type().getElementType());
      table = where(hits > 0, prim::constant(mlir::DenseElementsAttr::get(table.type(), identity)), table);
    }
    Tensor combined = lookup.write(combiner, table, part);
    if (reduce != ScatterReduction::mean)
      return combined;
    Tensor counts = include_self ? hits + 1 : maximum(hits, 1);
    return isFloat(table.dtype()) ? combined / counts : convert(floor_divide(combined, counts), table.dtype());
  });
}

Tensor index_put(Tensor input, TensorList indices, Tensor values, bool accumulate) {
  if (!values.isNumber())
    requireSameType(input, values);
  // One mask picks a number of slices that is not known, so the values must be the same for each.
  Tensor mask =
      llvm::count_if(indices, [](Tensor each) { return static_cast<bool>(each); }) == 1 ? indices.back() : Tensor();
  int64_t first = indices.size() - 1, after = mask ? input.rank() - first - mask.rank() : -1;
  if (after >= 0 && mask.dtype() == DType::boolean && (values.numel() == 1 || values.rank() <= after)) {
    requireShape(mask, shapeOf(input.value()).slice(first, mask.rank()), "the mask");
    Tensor value = conform(values.numel() == 1 ? reshape(values, {}) : values, input.shape(), input.dtype());
    return where(prim::broadcast(mask, input.shape(), dimRange(first, first + mask.rank())),
                 accumulate ? input + value : value, input);
  }
  return slicesAt(input, indices, true).write(accumulate ? Combiner::add : Combiner::replace, input, values);
}

static Tensor writeSlices(Combiner combiner, Tensor input, int64_t dim, Tensor index, Tensor source) {
  if (input.rank() == 0)
    return reshape(writeSlices(combiner, atleast_1d(input), dim, index, atleast_1d(source)), {});
  Lookup lookup = slicesAlong(input, dim, index);
  requireSameType(input, source);
  requireShape(source, lookup.shape(), "source");
  return lookup.write(combiner, input, source);
}

Tensor index_add(Tensor input, int64_t dim, Tensor index, Tensor source, Tensor alpha) {
  return writeSlices(Combiner::add, input, dim, index, source * convert(alpha, source.dtype()));
}

Tensor index_copy(Tensor input, int64_t dim, Tensor index, Tensor source) {
  return writeSlices(Combiner::replace, input, dim, index, source);
}

Tensor index_fill(Tensor input, int64_t dim, Tensor index, Tensor value) {
  if (input.rank() == 0)
    return reshape(index_fill(atleast_1d(input), dim, index, value), {});
  dim = existingDim(input, dim);
  Tensor none = zeros(input.size(dim), DType::boolean);
  Tensor chosen = slicesAlong(none, 0, index, true).write(Combiner::replace, none, true);
  return masked_fill(input, prim::broadcast(chosen, input.shape(), dim), value);
}

Tensor masked_scatter(Tensor input, Tensor mask, Tensor source) {
  requireSameType(input, source);
  mask = stretch(mask, broadcastShape({input, mask}));
  return where(mask, take(source, where(mask, reshape_as(cumsum(flatten(long_(mask)), 0), mask) - 1, 0)), input);
}

} // namespace gradc
