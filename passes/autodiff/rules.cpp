// The gradient rule of every op. Rules build ordinary ops, so they can be differentiated in turn. At ties, kinks and
// zeros they choose as PyTorch does.
#include "ir/ops/support/formulas.h"
#include "ir/ops/support/ops.h"
#include "passes/autodiff/autodiff.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <numbers>

using std::numbers::inv_sqrtpi;
using std::numbers::ln10;
using std::numbers::ln2;
using std::numbers::sqrt2;

namespace gradc::autodiff {
namespace {

// Pointwise

Gradients rule(NegOp, Tensor grad) { return {-grad}; }
Gradients rule(AbsOp op, Tensor grad) { return {grad * sign(op.operand())}; }
Gradients rule(FloorOp, Tensor) { return {}; }
Gradients rule(RoundOp, Tensor) { return {}; }
Gradients rule(SqrtOp op, Tensor grad) { return {grad / (2 * op.result())}; }
Gradients rule(ExpOp op, Tensor grad) { return {grad * op.result()}; }
Gradients rule(Exp2Op op, Tensor grad) { return {grad * op.result() * ln2}; }
Gradients rule(Expm1Op op, Tensor grad) { return {grad * (op.result() + 1)}; }
Gradients rule(LogOp op, Tensor grad) { return {grad / op.operand()}; }
Gradients rule(Log2Op op, Tensor grad) { return {grad / (op.operand() * ln2)}; }
Gradients rule(Log10Op op, Tensor grad) { return {grad / (op.operand() * ln10)}; }
Gradients rule(Log1pOp op, Tensor grad) { return {grad / (op.operand() + 1)}; }
Gradients rule(TanhOp op, Tensor grad) { return {grad * (1 - square(op.result()))}; }
Gradients rule(ErfOp op, Tensor grad) { return {grad * (2 * inv_sqrtpi) * exp(-square(op.operand()))}; }
Gradients rule(ErfcOp op, Tensor grad) { return {grad * (-2 * inv_sqrtpi) * exp(-square(op.operand()))}; }
Gradients rule(SinOp op, Tensor grad) { return {grad * cos(op.operand())}; }
Gradients rule(CosOp op, Tensor grad) { return {grad * -sin(op.operand())}; }

Gradients rule(AddOp, Tensor grad) { return {grad, grad}; }
Gradients rule(SubOp, Tensor grad) { return {grad, -grad}; }
Gradients rule(MulOp op, Tensor grad) { return {grad * op.operand(1), grad * op.operand(0)}; }
Gradients rule(RemOp op, Tensor grad) { return {grad, -grad * trunc(op.operand(0) / op.operand(1))}; }

Gradients rule(DivOp op, Tensor grad) {
  Tensor scaled = grad / op.operand(1);
  return {scaled, -scaled * op.result()};
}

Gradients rule(PowOp op, Tensor grad) {
  Tensor base = op.operand(0), exponent = op.operand(1);
  // The masks go inside, where they also keep the next derivative from meeting 0 * inf.
  Tensor forExponent = grad * op.result() * log(where((base == 0) & (exponent >= 0), 1, base));
  return {grad * exponent * pow(where((base == 0) & (exponent == 0), 1, base), exponent - 1), forExponent};
}

Gradients rule(Atan2Op op, Tensor grad) {
  Tensor squared = square(op.operand(0)) + square(op.operand(1));
  Tensor scaled = grad / where(squared == 0, 1, squared);
  return {scaled * op.operand(1), -scaled * op.operand(0)};
}

Gradients rule(CopySignOp op, Tensor grad) { return {grad * sign(op.operand(0)) * sign(op.result())}; }

/// All of `grad` for the winner, and half for each of a tie.
Tensor share(Tensor grad, Tensor loses, Tensor ties) { return where(loses, 0, where(ties, grad * 0.5, grad)); }

Gradients rule(MaxOp op, Tensor grad) {
  Tensor a = op.operand(0), b = op.operand(1);
  return {share(grad, a < b, a == b), share(grad, a > b, a == b)};
}

Gradients rule(MinOp op, Tensor grad) {
  Tensor a = op.operand(0), b = op.operand(1);
  return {share(grad, a > b, a == b), share(grad, a < b, a == b)};
}

Gradients rule(SelectOp op, Tensor grad) { return {{}, where(op.operand(0), grad, 0), where(op.operand(0), 0, grad)}; }

Gradients rule(CastOp op, Tensor grad) {
  return {isFloat(op.operand().dtype()) ? convert(grad, op.operand().dtype()) : Tensor()};
}

Gradients rule(CheckOp, Tensor grad) { return {grad}; }
Gradients rule(DetachOp, Tensor) { return {}; }
Gradients rule(SurrogateOp, Tensor grad) { return {{}, grad}; }

// Views

Gradients rule(BroadcastOp op, Tensor grad) { return {sumOver(grad, prim::otherDims(grad.rank(), op.getDims()))}; }
Gradients rule(ReshapeOp op, Tensor grad) { return {prim::reshape(grad, op.operand().shape())}; }
Gradients rule(PadOp op, Tensor grad) {
  return {prim::slice(grad, op.operand().shape(), op.getStarts(), op.getSteps())};
}

Gradients rule(TransposeOp op, Tensor grad) {
  return {prim::transpose(grad, mlir::invertPermutationVector(op.getPermutation()))};
}

Gradients rule(SliceOp op, Tensor grad) {
  Shape starts(op.getStarts()), steps(op.getSteps()), reversed;
  for (int64_t dim = 0; dim < grad.rank(); ++dim) {
    if (steps[dim] < 0) {
      starts[dim] += (grad.size(dim) - 1) * steps[dim];
      steps[dim] = -steps[dim];
      reversed.push_back(dim);
    }
  }
  return {place(reversed.empty() ? grad : flip(grad, reversed), op.operand().shape(), starts, steps)};
}

Gradients rule(WindowOp op, Tensor grad) {
  return {overlapAdd(grad, op.getDim(), op.operand().size(op.getDim()), op.getStride(), op.getDilation())};
}

Gradients rule(ConcatOp op, Tensor grad) {
  Shape sizes(llvm::map_range(op.getInputs(), [&](Tensor input) { return input.size(op.getDim()); }));
  return split_with_sizes(grad, sizes, op.getDim());
}

// Reductions, scans, products and lookups

/// `input` moved `distance` places along `dim`, with `fill` coming in.
Tensor shifted(Tensor input, int64_t dim, int64_t distance, double fill) {
  return place(input, dim, distance, input.size(dim), 1, fill);
}

Tensor productOfEarlier(Tensor input, int64_t dim) { return prim::scan(Combiner::mul, shifted(input, dim, 1, 1), dim); }

/// The product of all other elements along `dims`. It never divides, so zeros need no care.
Tensor productOfOthers(Tensor input, Dims dims) {
  if (dims.empty())
    return ones_like(input);
  Shape front = dimRange(0, dims.size());
  Tensor moved = movedim(input, dims, front), rows = flatten(moved, 0, front.back());
  Tensor others = productOfEarlier(rows, 0) * flip(productOfEarlier(flip(rows, 0), 0), 0);
  return movedim(prim::reshape(others, moved.shape()), front, dims);
}

Gradients rule(ReduceOp op, Tensor grad) {
  auto back = [&](Tensor reduced) { return spread(reduced, op.operand().shape(), op.getDims()); };
  if (op.getCombiner() == Combiner::add)
    return {back(grad)};
  if (op.getCombiner() == Combiner::mul)
    return {back(grad) * productOfOthers(op.operand(), op.getDims())};
  Tensor ties = attains(op.operand(), back(op.result()));
  return {where(ties, back(grad / sumOver(convert(ties, grad.dtype()), op.getDims())), 0)};
}

Gradients rule(ScanOp op, Tensor grad) {
  int64_t dim = op.getDim();
  if (op.getCombiner() == Combiner::add)
    return {flip(prim::scan(Combiner::add, flip(grad, dim), dim), dim)};
  if (op.getCombiner() != Combiner::mul)
    return {prim::scatter(Combiner::add, zeros_like(grad), grad, runningPosition(op.operand(), op.result(), dim),
                          pickingAlong(grad.rank(), dim))};
  // Solves later[i] = grad[i] + x[i + 1] * later[i + 1] by doubling the reach, which needs no division.
  Tensor later = grad, factor = shifted(op.operand(), dim, -1, 0);
  for (int64_t reach = 1; reach < grad.size(dim); reach *= 2) {
    later = later + factor * shifted(later, dim, -reach, 0);
    factor = factor * shifted(factor, dim, -reach, 0);
  }
  return {later * shifted(op.result(), dim, 1, 1)};
}

Gradients rule(ContractOp op, Tensor grad) {
  auto [lhs, rhs, out] = Equation::parse(op.getEquation());
  return {prim::contract({out, rhs, lhs}, grad, op.operand(1)), prim::contract({lhs, out, rhs}, op.operand(0), grad)};
}

Gradients rule(GatherOp op, Tensor grad) {
  Tensor zero = prim::full(op.operand().shape(), 0, widened(grad.dtype()));
  return {convert(prim::scatter(Combiner::add, zero, widen(grad), TensorList(op.getIndices()), op.getDims()),
                  grad.dtype())};
}

Gradients rule(ScatterOp op, Tensor grad) {
  Tensor base = op.operand(0), updates = op.operand(1);
  TensorList indices(op.getIndices());
  auto pick = [&](Tensor table) { return prim::gather(table, indices, op.getDims()); };
  auto put = [&](Combiner combiner, Tensor table, Tensor values) {
    return prim::scatter(combiner, convert(table, grad.dtype()), convert(values, grad.dtype()), indices, op.getDims());
  };
  switch (op.getCombiner()) {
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
    Tensor baseTies = attains(base, op.result()), updateTies = attains(updates, pick(op.result()));
    Tensor each = grad / put(Combiner::add, baseTies, updateTies);
    return {where(baseTies, each, 0), where(updateTies, pick(each), 0)};
  }
  }
}

// Composites

Gradients rule(ReluOp op, Tensor grad) { return {where(op.result() <= 0, 0, grad)}; }
Gradients rule(SigmoidOp op, Tensor grad) { return {grad * (op.result() * (1 - op.result()))}; }
Gradients rule(SoftplusOp op, Tensor grad) { return {grad * sigmoid(op.operand())}; }
Gradients rule(AsinOp op, Tensor grad) { return {grad / sqrt((1 - op.operand()) * (1 + op.operand()))}; }
Gradients rule(AcosOp op, Tensor grad) { return {-grad / sqrt((1 - op.operand()) * (1 + op.operand()))}; }
Gradients rule(SinhOp op, Tensor grad) { return {grad * cosh(op.operand())}; }
Gradients rule(CoshOp op, Tensor grad) { return {grad * sinh(op.operand())}; }
Gradients rule(AsinhOp op, Tensor grad) { return {grad / hypot(op.operand(), 1)}; }
Gradients rule(AcoshOp op, Tensor grad) { return {grad / (sqrt(op.operand() - 1) * sqrt(op.operand() + 1))}; }
Gradients rule(AtanhOp op, Tensor grad) { return {grad / ((1 - op.operand()) * (1 + op.operand()))}; }

Tensor normalDensity(Tensor x) { return bellCurve(x) * (inv_sqrtpi / sqrt2); }

Gradients rule(NormalOp op, Tensor grad) { return {grad * normalDensity(op.operand())}; }

Gradients rule(GeluOp op, Tensor grad) {
  return {grad * (prim::apply<NormalOp>(op.operand()) + op.operand() * normalDensity(op.operand()))};
}

/// `grad / norm`, but zero where the norm is.
Tensor overNorm(Tensor grad, Tensor norm) { return where(norm == 0, 0, grad / where(norm == 0, 1, norm)); }

Gradients rule(HypotOp op, Tensor grad) {
  return {grad * overNorm(op.operand(0), op.result()), grad * overNorm(op.operand(1), op.result())};
}

Gradients rule(NormOp op, Tensor grad) {
  return {op.operand() * spread(overNorm(grad, op.result()), op.operand().shape(), op.getDims())};
}

Gradients rule(LogAddExpOp op, Tensor grad) {
  return {grad * sigmoid(op.operand(0) - op.operand(1)), grad * sigmoid(op.operand(1) - op.operand(0))};
}

Gradients rule(SoftmaxOp op, Tensor grad) {
  return {op.result() * (grad - spread(sumOver(grad * op.result(), op.getDims()), grad.shape(), op.getDims()))};
}

Gradients rule(LogSoftmaxOp op, Tensor grad) {
  return {grad - overRows<SoftmaxOp>(op.operand(), op.getDims()) *
                     spread(sumOver(grad, op.getDims()), grad.shape(), op.getDims())};
}

Gradients rule(LogSumExpOp op, Tensor grad) {
  return {overRows<SoftmaxOp>(op.operand(), op.getDims()) * spread(grad, op.operand().shape(), op.getDims())};
}

Gradients rule(CrossEntropyOp op, Tensor grad) {
  Shape shape = op.operand().shape();
  Tensor isTarget = isPosition(op.operand(1), shape, op.getDims());
  Tensor chances = overRows<SoftmaxOp>(op.operand(), op.getDims());
  return {where(isTarget, chances - 1, chances) * spread(grad, shape, op.getDims())};
}

Gradients rule(StandardizeOp op, Tensor grad) {
  auto back = [&](Tensor reduced) { return spread(reduced, grad.shape(), op.getDims()); };
  Tensor scale = Moments(op.operand(), op.getDims()).inverseDeviation(op.getEps().convertToDouble());
  Tensor along = meanOver(grad * op.result(), op.getDims());
  return {(grad - back(meanOver(grad, op.getDims())) - op.result() * back(along)) * back(scale)};
}

Gradients rule(ExtremeOp op, Tensor grad) {
  Shape shape = op.operand().shape();
  Tensor isFirst = isPosition(firstPosition(op.operand(), op.result(), op.getDims()), shape, op.getDims());
  return {where(isFirst, spread(grad, shape, op.getDims()), 0)};
}

Gradients rule(ConvolveOp op, Tensor grad) {
  WindowContraction contraction(op);
  Sliding back = contraction.sliding.transposed(shapeOf(op.getWeight()).drop_front(2));
  Tensor forInput =
      convolve(grad, transposedWeight(op.operand(1), op.getGroups()), op.operand(0).shape(), back, op.getGroups());
  if (product(op.getSpacings()) <= product(op.getStrides()))
    return {forInput, contraction.weightGradient(grad)};
  // The input is spread among zeros. The way back pairs the same elements, and multiplies none of those.
  WindowContraction backwards(forInput.value().getDefiningOp<ConvolveOp>());
  return {forInput, transposedWeight(backwards.weightGradient(op.operand(0)), op.getGroups())};
}

template <typename... Ops>
std::optional<Gradients> applyRule(mlir::Operation *op, Tensor grad) {
  return llvm::TypeSwitch<mlir::Operation *, std::optional<Gradients>>(op)
      .template Case<Ops...>([&](auto typed) -> std::optional<Gradients> {
        if constexpr (requires { rule(typed, grad); })
          return rule(typed, grad);
        else
          return std::nullopt;
      })
      .Default(std::nullopt);
}

} // namespace

std::optional<Gradients> vjpOfOp(mlir::Operation *op, Tensor grad) {
  return applyRule<
#define GET_OP_LIST
#include "ir/graph/ops.cpp.inc"
      >(op, grad);
}

} // namespace gradc::autodiff
