// The gradient rule of every op. Rules build ordinary ops, so they can be differentiated in turn. At ties, kinks and
// zeros they choose as PyTorch does.
#include "ir/library/support/formulas.h"
#include "ir/library/support/ops.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <numbers>

using std::numbers::inv_sqrtpi;
using std::numbers::ln10;
using std::numbers::ln2;
using std::numbers::sqrt2;

namespace gradc {

// Pointwise

Gradients NegOp::backward(Tensor grad) { return {-grad}; }
Gradients AbsOp::backward(Tensor grad) { return {grad * sign(operand())}; }
Gradients FloorOp::backward(Tensor) { return {}; }
Gradients RoundOp::backward(Tensor) { return {}; }
Gradients SqrtOp::backward(Tensor grad) { return {grad / (2 * result())}; }
Gradients ExpOp::backward(Tensor grad) { return {grad * result()}; }
Gradients Exp2Op::backward(Tensor grad) { return {grad * result() * ln2}; }
Gradients Expm1Op::backward(Tensor grad) { return {grad * (result() + 1)}; }
Gradients LogOp::backward(Tensor grad) { return {grad / operand()}; }
Gradients Log2Op::backward(Tensor grad) { return {grad / (operand() * ln2)}; }
Gradients Log10Op::backward(Tensor grad) { return {grad / (operand() * ln10)}; }
Gradients Log1pOp::backward(Tensor grad) { return {grad / (operand() + 1)}; }
Gradients TanhOp::backward(Tensor grad) { return {grad * (1 - square(result()))}; }
Gradients ErfOp::backward(Tensor grad) { return {grad * (2 * inv_sqrtpi) * exp(-square(operand()))}; }
Gradients ErfcOp::backward(Tensor grad) { return {grad * (-2 * inv_sqrtpi) * exp(-square(operand()))}; }
Gradients SinOp::backward(Tensor grad) { return {grad * cos(operand())}; }
Gradients CosOp::backward(Tensor grad) { return {grad * -sin(operand())}; }

Gradients AddOp::backward(Tensor grad) { return {grad, grad}; }
Gradients SubOp::backward(Tensor grad) { return {grad, -grad}; }
Gradients MulOp::backward(Tensor grad) { return {grad * operand(1), grad * operand(0)}; }
Gradients RemOp::backward(Tensor grad) { return {grad, -grad * trunc(operand(0) / operand(1))}; }

Gradients DivOp::backward(Tensor grad) {
  Tensor scaled = grad / operand(1);
  return {scaled, -scaled * result()};
}

Gradients PowOp::backward(Tensor grad) {
  Tensor base = operand(0), exponent = operand(1);
  // The masks go inside, where they also keep the next derivative from meeting 0 * inf.
  Tensor forExponent = grad * result() * log(where((base == 0) & (exponent >= 0), 1, base));
  return {grad * exponent * pow(where((base == 0) & (exponent == 0), 1, base), exponent - 1), forExponent};
}

Gradients Atan2Op::backward(Tensor grad) {
  Tensor squared = square(operand(0)) + square(operand(1));
  Tensor scaled = grad / where(squared == 0, 1, squared);
  return {scaled * operand(1), -scaled * operand(0)};
}

Gradients CopySignOp::backward(Tensor grad) { return {grad * sign(operand(0)) * sign(result())}; }

/// All of `grad` for the winner, and half for each of a tie.
static Tensor share(Tensor grad, Tensor loses, Tensor ties) { return where(loses, 0, where(ties, grad * 0.5, grad)); }

Gradients MaxOp::backward(Tensor grad) {
  Tensor a = operand(0), b = operand(1);
  return {share(grad, a < b, a == b), share(grad, a > b, a == b)};
}

Gradients MinOp::backward(Tensor grad) {
  Tensor a = operand(0), b = operand(1);
  return {share(grad, a > b, a == b), share(grad, a < b, a == b)};
}

Gradients SelectOp::backward(Tensor grad) { return {{}, where(operand(0), grad, 0), where(operand(0), 0, grad)}; }

Gradients CastOp::backward(Tensor grad) {
  return {isFloat(operand().dtype()) ? convert(grad, operand().dtype()) : Tensor()};
}

Gradients CheckOp::backward(Tensor grad) { return {grad}; }
Gradients DetachOp::backward(Tensor) { return {}; }
Gradients SurrogateOp::backward(Tensor grad) { return {{}, grad}; }

// Views

Gradients BroadcastOp::backward(Tensor grad) { return {sumOver(grad, prim::otherDims(grad.rank(), getDims()))}; }
Gradients ReshapeOp::backward(Tensor grad) { return {prim::reshape(grad, operand().shape())}; }
Gradients PadOp::backward(Tensor grad) { return {prim::slice(grad, operand().shape(), getStarts(), getSteps())}; }

Gradients TransposeOp::backward(Tensor grad) {
  return {prim::transpose(grad, mlir::invertPermutationVector(getPermutation()))};
}

Gradients SliceOp::backward(Tensor grad) {
  Shape starts(getStarts()), steps(getSteps()), reversed;
  for (int64_t dim = 0; dim < grad.rank(); ++dim) {
    if (steps[dim] < 0) {
      starts[dim] += (grad.size(dim) - 1) * steps[dim];
      steps[dim] = -steps[dim];
      reversed.push_back(dim);
    }
  }
  return {place(reversed.empty() ? grad : flip(grad, reversed), operand().shape(), starts, steps)};
}

Gradients WindowOp::backward(Tensor grad) {
  return {overlapAdd(grad, getDim(), operand().size(getDim()), getStride(), getDilation())};
}

Gradients ConcatOp::backward(Tensor grad) {
  Shape sizes(llvm::map_range(getInputs(), [&](Tensor input) { return input.size(getDim()); }));
  return split_with_sizes(grad, sizes, getDim());
}

// Reductions, scans, products and lookups

/// `input` moved `distance` places along `dim`, with `fill` coming in.
static Tensor shifted(Tensor input, int64_t dim, int64_t distance, double fill) {
  return place(input, dim, distance, input.size(dim), 1, fill);
}

static Tensor productOfEarlier(Tensor input, int64_t dim) {
  return prim::scan(Combiner::mul, shifted(input, dim, 1, 1), dim);
}

/// The product of all other elements along `dims`. It never divides, so zeros need no care.
static Tensor productOfOthers(Tensor input, Dims dims) {
  if (dims.empty())
    return ones_like(input);
  Shape front = dimRange(0, dims.size());
  Tensor moved = movedim(input, dims, front), rows = flatten(moved, 0, front.back());
  Tensor others = productOfEarlier(rows, 0) * flip(productOfEarlier(flip(rows, 0), 0), 0);
  return movedim(prim::reshape(others, moved.shape()), front, dims);
}

Gradients ReduceOp::backward(Tensor grad) {
  auto back = [&](Tensor reduced) { return spread(reduced, operand().shape(), getDims()); };
  if (getCombiner() == Combiner::add)
    return {back(grad)};
  if (getCombiner() == Combiner::mul)
    return {back(grad) * productOfOthers(operand(), getDims())};
  Tensor ties = attains(operand(), back(result()));
  return {where(ties, back(grad / sumOver(convert(ties, grad.dtype()), getDims())), 0)};
}

Gradients ScanOp::backward(Tensor grad) {
  int64_t dim = getDim();
  if (getCombiner() == Combiner::add)
    return {flip(prim::scan(Combiner::add, flip(grad, dim), dim), dim)};
  if (getCombiner() != Combiner::mul)
    return {prim::scatter(Combiner::add, zeros_like(grad), grad, runningPosition(operand(), result(), dim),
                          pickingAlong(grad.rank(), dim))};
  // Solves later[i] = grad[i] + x[i + 1] * later[i + 1] by doubling the reach, which needs no division.
  Tensor later = grad, factor = shifted(operand(), dim, -1, 0);
  for (int64_t reach = 1; reach < grad.size(dim); reach *= 2) {
    later = later + factor * shifted(later, dim, -reach, 0);
    factor = factor * shifted(factor, dim, -reach, 0);
  }
  return {later * shifted(result(), dim, 1, 1)};
}

Gradients ContractOp::backward(Tensor grad) {
  auto [lhs, rhs, out] = Equation::parse(getEquation());
  return {prim::contract({out, rhs, lhs}, grad, operand(1)), prim::contract({lhs, out, rhs}, operand(0), grad)};
}

Gradients GatherOp::backward(Tensor grad) {
  Tensor zero = prim::full(operand().shape(), 0, widened(grad.dtype()));
  return {convert(prim::scatter(Combiner::add, zero, widen(grad), TensorList(getIndices()), getDims()), grad.dtype())};
}

Gradients ScatterOp::backward(Tensor grad) {
  Tensor base = operand(0), updates = operand(1);
  TensorList indices(getIndices());
  auto pick = [&](Tensor table) { return prim::gather(table, indices, getDims()); };
  auto put = [&](Combiner combiner, Tensor table, Tensor values) {
    return prim::scatter(combiner, convert(table, grad.dtype()), convert(values, grad.dtype()), indices, getDims());
  };
  switch (getCombiner()) {
  case Combiner::add: return {grad, pick(grad)};
  case Combiner::replace: return {put(Combiner::replace, grad, zeros_like(updates)), pick(grad)};
  case Combiner::mul: {
    Tensor isZero = updates == 0, nonzero = where(isZero, 1, updates);
    Tensor others = pick(put(Combiner::mul, base, nonzero)) / nonzero;
    // Where the only other zero is a factor, their sum is that factor, and it keeps the second derivative right.
    Tensor zeros = where(isZero, updates, 0), otherZeros = pick(put(Combiner::add, zeros_like(base), zeros)) - zeros;
    Tensor count = pick(put(Combiner::add, zeros_like(base), isZero)) - convert(isZero, grad.dtype());
    others = others * where(count == 0, 1, where(count == 1, otherZeros, 0));
    return {grad * put(Combiner::mul, ones_like(base), updates), pick(grad) * others};
  }
  default: {
    Tensor baseTies = attains(base, result()), updateTies = attains(updates, pick(result()));
    Tensor each = grad / put(Combiner::add, baseTies, updateTies);
    return {where(baseTies, each, 0), where(updateTies, pick(each), 0)};
  }
  }
}

// Composites

Gradients ReluOp::backward(Tensor grad) { return {where(result() <= 0, 0, grad)}; }
Gradients SigmoidOp::backward(Tensor grad) { return {grad * (result() * (1 - result()))}; }
Gradients SoftplusOp::backward(Tensor grad) { return {grad * sigmoid(operand())}; }
Gradients AsinOp::backward(Tensor grad) { return {grad / sqrt((1 - operand()) * (1 + operand()))}; }
Gradients AcosOp::backward(Tensor grad) { return {-grad / sqrt((1 - operand()) * (1 + operand()))}; }
Gradients SinhOp::backward(Tensor grad) { return {grad * cosh(operand())}; }
Gradients CoshOp::backward(Tensor grad) { return {grad * sinh(operand())}; }
Gradients AsinhOp::backward(Tensor grad) { return {grad / hypot(operand(), 1)}; }
Gradients AcoshOp::backward(Tensor grad) { return {grad / (sqrt(operand() - 1) * sqrt(operand() + 1))}; }
Gradients AtanhOp::backward(Tensor grad) { return {grad / ((1 - operand()) * (1 + operand()))}; }

static Tensor normalDensity(Tensor x) { return bellCurve(x) * (inv_sqrtpi / sqrt2); }

Gradients NormalOp::backward(Tensor grad) { return {grad * normalDensity(operand())}; }

Gradients GeluOp::backward(Tensor grad) {
  return {grad * (prim::apply<NormalOp>(operand()) + operand() * normalDensity(operand()))};
}

/// `grad / norm`, but zero where the norm is.
static Tensor overNorm(Tensor grad, Tensor norm) { return where(norm == 0, 0, grad / where(norm == 0, 1, norm)); }

Gradients HypotOp::backward(Tensor grad) {
  return {grad * overNorm(operand(0), result()), grad * overNorm(operand(1), result())};
}

Gradients NormOp::backward(Tensor grad) {
  return {operand() * spread(overNorm(grad, result()), operand().shape(), getDims())};
}

Gradients LogAddExpOp::backward(Tensor grad) {
  return {grad * sigmoid(operand(0) - operand(1)), grad * sigmoid(operand(1) - operand(0))};
}

Gradients SoftmaxOp::backward(Tensor grad) {
  return {result() * (grad - spread(sumOver(grad * result(), getDims()), grad.shape(), getDims()))};
}

Gradients LogSoftmaxOp::backward(Tensor grad) {
  return {grad - overRows<SoftmaxOp>(operand(), getDims()) * spread(sumOver(grad, getDims()), grad.shape(), getDims())};
}

Gradients LogSumExpOp::backward(Tensor grad) {
  return {overRows<SoftmaxOp>(operand(), getDims()) * spread(grad, operand().shape(), getDims())};
}

Gradients CrossEntropyOp::backward(Tensor grad) {
  Shape shape = operand().shape();
  Tensor isTarget = isPosition(operand(1), shape, getDims());
  Tensor chances = overRows<SoftmaxOp>(operand(), getDims());
  return {where(isTarget, chances - 1, chances) * spread(grad, shape, getDims())};
}

Gradients StandardizeOp::backward(Tensor grad) {
  auto back = [&](Tensor reduced) { return spread(reduced, grad.shape(), getDims()); };
  Tensor scale = Moments(operand(), getDims()).inverseDeviation(getEps().convertToDouble());
  Tensor along = meanOver(grad * result(), getDims());
  return {(grad - back(meanOver(grad, getDims())) - result() * back(along)) * back(scale)};
}

Gradients ExtremeOp::backward(Tensor grad) {
  Shape shape = operand().shape();
  Tensor isFirst = isPosition(firstPosition(operand(), result(), getDims()), shape, getDims());
  return {where(isFirst, spread(grad, shape, getDims()), 0)};
}

Gradients ConvolveOp::backward(Tensor grad) {
  WindowContraction contraction(*this);
  Sliding back = contraction.sliding.transposed(shapeOf(getWeight()).drop_front(2));
  Tensor forInput = convolve(grad, transposedWeight(operand(1), getGroups()), operand(0).shape(), back, getGroups());
  if (product(getSpacings()) <= product(getStrides()))
    return {forInput, contraction.weightGradient(grad)};
  // The input is spread among zeros. The way back pairs the same elements, and multiplies none of those.
  WindowContraction backwards(forInput.value().getDefiningOp<ConvolveOp>());
  return {forInput, transposedWeight(backwards.weightGradient(operand(0)), getGroups())};
}

} // namespace gradc
