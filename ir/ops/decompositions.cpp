// Every composite in simpler ops. These are never differentiated, so they only have to get the value right.
#include "ir/ops/support/formulas.h"
#include "ir/ops/support/ops.h"

#include <cmath>
#include <numbers>

using std::numbers::ln2;

namespace gradc {

Tensor DetachOp::decompose() { return operand(); }
Tensor SurrogateOp::decompose() { return operand(); }

Tensor ReluOp::decompose() { return maximum(operand(), 0); }
Tensor SoftplusOp::decompose() { return maximum(operand(), 0) + log1p(exp(-abs(operand()))); }
Tensor GeluOp::decompose() { return operand() * prim::apply<NormalOp>(operand()); }

/// Written so that it shares its exponential with its gradient.
Tensor NormalOp::decompose() {
  Tensor tail = bellCurve(operand()) * prim::apply<NormalTailOp>(operand());
  return where(operand() < 0, tail, 1 - tail);
}

Tensor SigmoidOp::decompose() {
  Tensor small = exp(-abs(operand()));
  return where(operand() < 0, small, 1) / (1 + small);
}

Tensor AsinOp::decompose() { return atan2(operand(), sqrt((1 - operand()) * (1 + operand()))); }
Tensor AcosOp::decompose() { return atan2(sqrt((1 - operand()) * (1 + operand())), operand()); }

/// Past this, e^-x is lost beside e^x.
constexpr double oneSided = 20;
/// Past this, 1 is lost beside x^2.
constexpr double huge = 0x1p28;

/// e^x / 2, even where e^x overflows.
static Tensor halfExp(Tensor x) { return exp(x - 1) * (std::numbers::e / 2); }

Tensor SinhOp::decompose() {
  Tensor size = abs(operand()), grown = expm1(size);
  return copysign(where(size > oneSided, halfExp(size), (grown + grown / (grown + 1)) * 0.5), operand());
}

Tensor CoshOp::decompose() {
  Tensor size = abs(operand()), grown = exp(size);
  return where(size > oneSided, halfExp(size), grown * 0.5 + 0.5 / grown);
}

Tensor AsinhOp::decompose() {
  Tensor size = abs(operand()), squared = square(size);
  Tensor moderate = log1p(size + squared / (1 + sqrt(1 + squared)));
  return copysign(where(size > huge, log(size) + ln2, moderate), operand());
}

Tensor AcoshOp::decompose() {
  Tensor x = operand(), excess = x - 1;
  return where(abs(x) > huge, log(x) + ln2, log1p(excess + sqrt(excess * (abs(x) + 1))));
}

Tensor AtanhOp::decompose() {
  Tensor size = abs(operand());
  return copysign(log1p(2 * size / (1 - size)) * 0.5, operand());
}

Tensor HypotOp::decompose() {
  Tensor a = abs(operand(0)), b = abs(operand(1)), larger = maximum(a, b);
  Tensor finite = where(larger == 0, 0, larger * sqrt(1 + square(minimum(a, b) / larger)));
  return where(isinf(a) | isinf(b), INFINITY, finite);
}

Tensor LogAddExpOp::decompose() {
  Tensor a = operand(0), b = operand(1);
  return maximum(a, b) + log1p(exp(where(a == b, 0, -abs(a - b))));
}

namespace {
/// The exponentials of rows whose largest element is moved to zero, so that none overflows.
struct Exponentials {
  Exponentials(Tensor input, Dims dims)
      : largest(prim::reduce(Combiner::max, input, dims)), shifted(input - spread(largest, input.shape(), dims)),
        each(exp(shifted)), total(sumOver(each, dims)) {}

  Tensor largest, shifted, each, total;
};
} // namespace

Tensor SoftmaxOp::decompose() {
  Exponentials rows(operand(), getDims());
  return rows.each * spread(1 / rows.total, operand().shape(), getDims());
}

Tensor LogSoftmaxOp::decompose() {
  Exponentials rows(operand(), getDims());
  return rows.shifted - spread(log(rows.total), operand().shape(), getDims());
}

Tensor LogSumExpOp::decompose() {
  Exponentials rows(operand(), getDims());
  return where(isinf(rows.largest), rows.largest, rows.largest + log(rows.total));
}

Tensor CrossEntropyOp::decompose() {
  Exponentials rows(operand(), getDims());
  // A sum joins the passes over the row, where a gather would keep the logits in memory until later.
  Tensor picked = sumOver(where(isPosition(operand(1), operand().shape(), getDims()), operand(), 0), getDims());
  return (rows.largest - picked) + log(rows.total);
}

Tensor StandardizeOp::decompose() {
  Moments moments(operand(), getDims());
  return moments.centred * spread(moments.inverseDeviation(getEps().convertToDouble()), operand().shape(), getDims());
}

Tensor NormOp::decompose() { return sqrt(sumOver(square(operand()), getDims())); }
Tensor ExtremeOp::decompose() { return prim::reduce(getCombiner(), operand(), getDims()); }

/// Where the input is spread out among zeros, each phase of the result meets only some taps of the weight. So it is a
/// smaller convolution of the input as it is, and nothing is multiplied by those zeros.
static Tensor convolveByPhases(ConvolveOp op, int64_t along) {
  Tensor weight = op.operand(1), total;
  Sliding dense = WindowContraction(op).sliding;
  int64_t dim = along + 2, spacing = std::exchange(dense.spacings[along], 1), start = dense.starts[along];
  int64_t size = op.result().size(dim);
  for (int64_t phase = 0; phase < std::min(spacing, size); ++phase) {
    int64_t firstTap = llvm::mod(start - phase, spacing);
    if (firstTap >= weight.size(dim))
      continue;
    dense.starts[along] = (start - phase - firstTap) / spacing;
    Tensor taps = prim::slice(weight, dim, firstTap, llvm::divideCeil(weight.size(dim) - firstTap, spacing), spacing);
    Shape shape = resized(op.result(), dim, llvm::divideCeil(size - phase, spacing));
    Tensor part = prim::pad(convolve(op.operand(0), taps, shape, dense, op.getGroups()), dim, phase, size, spacing);
    total = total ? total + part : part;
  }
  return total ? total : prim::full(op.result().shape(), 0, op.result().dtype());
}

/// Each element of the input is multiplied by the whole weight, and those patches are added up.
static Tensor convolveByPatches(ConvolveOp op) {
  WindowContraction contraction(op);
  const Sliding &sliding = contraction.sliding;
  Tensor total = contraction.patches();
  for (int64_t along : llvm::reverse(llvm::seq<int64_t>(sliding.starts.size()))) {
    int64_t dim = along + 2, spacing = sliding.spacings[along], reach = (total.size(-1) - 1) * sliding.dilations[along];
    total = overlapAdd(total, dim, (total.size(dim) - 1) * spacing + reach + 1, spacing, sliding.dilations[along]);
    total = place(total, dim, sliding.starts[along] - reach, op.result().size(dim));
  }
  return total;
}

Tensor ConvolveOp::decompose() {
  constexpr int64_t mostPhases = 16, mostWaste = 3;
  auto phased = llvm::filter_to_vector(llvm::seq<int64_t>(getSpacings().size()), [&](int64_t along) {
    return getSpacings()[along] > 1 && getStrides()[along] == 1 && getDilations()[along] == 1 &&
           product(getSpacings()) <= mostPhases;
  });
  int64_t places = product(shapeOf(getResult()).drop_front(2));
  for (int64_t along : phased)
    places /= getSpacings()[along];
  // Windows over far more places than the input has would hold mostly zeros.
  if (product(getStrides()) == 1 && places > mostWaste * product(shapeOf(getInput()).drop_front(2)))
    return convolveByPatches(*this);
  if (!phased.empty())
    return convolveByPhases(*this, phased.front());
  return WindowContraction(*this).result();
}

} // namespace gradc
