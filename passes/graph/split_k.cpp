// Split-K: cuts a long reduction or contraction into partial sums and their total. The parts give threads independent
// work, bound the rounding error, and let a whole-tensor sum join the kernel that makes its rows. They depend only on
// shapes.
#include "codegen/target/costs.h"
#include "ir/analysis/access.h"
#include "ir/graph/primitives.h"
#include "passes/passes.h"

using namespace mlir;

namespace gradc {

/// A reduction that is not along consecutive elements takes them one after another, in each lane. This bounds its
/// rounding error.
constexpr int64_t longestColumn = 512;
constexpr int64_t shortestPart = 48;

/// The largest divisor of `size` from `least` to `most`, or zero.
static int64_t divisorBetween(int64_t size, int64_t least, int64_t most) {
  for (int64_t divisor = most; divisor >= least; --divisor)
    if (size % divisor == 0)
      return divisor;
  return 0;
}

static Tensor splitDim(Tensor input, int64_t dim, int64_t parts) {
  Shape shape = input.shape();
  shape[dim] /= parts;
  shape.insert(shape.begin() + dim, parts);
  return prim::reshape(input, shape);
}

static Tensor splitReduction(ReduceOp reduce, const TargetModel &target) {
  CpuCosts costs{target};
  Tensor input = reduce.getInput();
  Shape dims(reduce.getDims());
  int64_t results = reduce.result().numel(), length = input.numel() / results;
  bool contiguous = product(Dims(input.shape()).drop_front(dims.front())) == length;
  // Threads keep to their own samples, if there are enough of them to be worth a second kernel.
  bool overSamples = !target.gpu && dims.front() == 0 && !contiguous && input.numel() >= 4 * costs.smallTensor;
  int64_t longest = overSamples ? costs.samplesToShare - 1 : longestColumn;
  if (contiguous && results > 1 ? length <= costs.longestCachedFiber
                                : length <= longest || input.numel() <= costs.smallTensor)
    return {};

  // Each part takes the reduced dimensions from `first` on.
  size_t first = dims.size();
  int64_t part = 1;
  while (part < shortestPart)
    part *= input.size(dims[--first]);
  int64_t longestPart = contiguous ? costs.smallTensor / 2 : longestColumn * 2;
  if (part == length || part > (contiguous ? costs.longestCachedFiber : longestPart)) {
    if (input.rank() == abi::maxRank)
      return {};
    int64_t dim = dims[first], size = input.size(dim), rest = part / size;
    int64_t most = std::max<int64_t>(std::min(longestPart, length / 4) / (contiguous ? rest : rest * 4), 1);
    int64_t chunk = divisorBetween(size, std::max<int64_t>(most / 4, 1), std::min(most, size / 2));
    if (chunk == 0) {
      chunk = llvm::bit_floor<uint64_t>(std::min(most, size / 2));
      Shape shape = input.shape();
      shape[dim] = llvm::alignTo(size, chunk);
      input =
          build<PadOp>(prim::tensorType(shape, input.dtype()), input.value(), Shape(shape.size(), 0),
                       Shape(shape.size(), 1), prim::identityOf(reduce.getCombiner(), input.type().getElementType()));
    }
    input = splitDim(input, dim, input.size(dim) / chunk);
    for (int64_t &later : llvm::drop_begin(dims, first))
      ++later;
    dims.insert(dims.begin() + first++, dim);
  }
  Tensor parts = prim::reduce(reduce.getCombiner(), input, Dims(dims).drop_front(first));
  return prim::reduce(reduce.getCombiner(), parts, Dims(dims).take_front(first));
}

/// How many parts a contraction with `results` sums of this `length` is worth at most.
static int64_t partsWanted(int64_t results, int64_t length, bool batched, const TargetModel &target) {
  if (target.gpu) {
    // It wants two tiles for each multiprocessor, if its own tiles would leave half of them idle.
    GpuCosts costs{*target.gpu};
    int64_t tiles = llvm::divideCeil(results, costs.tileElements), multiprocessors = target.gpu->multiprocessors;
    return 2 * results < multiprocessors * costs.tileElements
               ? std::min(length / costs.shortestSplit, 2 * multiprocessors / tiles)
               : 1;
  }
  bool small = !batched && results <= CpuCosts{target}.largeTensor;
  return small ? std::min<int64_t>(length / longestColumn, CpuCosts{target}.mostParts) : 1;
}

namespace {
struct Cut {
  Label label;
  int64_t parts;
  /// Two parts of an odd size leave this many out between them, which must still make a sum.
  int64_t middle = 0;
};
} // namespace

/// A weight's gradient sums over samples, which threads have shared out. It is cheaper for each to sum its own, where
/// the parts are far smaller than the operands that they would otherwise take from each other.
static std::optional<Cut> cutBySamples(ContractOp contract, const Label &first, int64_t length, const CpuCosts &costs) {
  Equation equation = Equation::parse(contract.getEquation());
  int64_t results = contract.result().numel(), operands = 0;
  for (const auto &[operand, letters] :
       {std::pair(contract.getLhs(), equation.lhs), {contract.getRhs(), equation.rhs}}) {
    if (product(shapeOf(operand).take_front(letters.find(first.letter))) > 1 || stateBehind(viewed(operand)))
      return std::nullopt;
    operands += std::min(product(shapeOf(operand)), product(shapeOf(viewed(operand))));
  }
  bool isMiddle = llvm::all_of(contract->getOperands(), [](Value operand) { return operand.getDefiningOp<SliceOp>(); });
  int64_t most = std::min({operands / results / 2, first.size, length / 4});
  if (operands < 8 * costs.smallTensor || most < 2 || isMiddle)
    return std::nullopt;
  // A tiny result has too few tiles to give threads work.
  int64_t wanted = llvm::bit_floor<uint64_t>(std::clamp<int64_t>(costs.smallTensor / results, 2, costs.mostParts));
  // So has a larger one for many cores, and long parts cost next to nothing.
  int64_t tiles = llvm::divideCeil(results, costs.tileElements);
  while (wanted * tiles < costs.target.cores && length / wanted >= 2 * longestColumn)
    wanted *= 2;
  wanted = std::min(wanted, most);
  for (int64_t parts = wanted; parts <= std::min(most, 2 * wanted); ++parts)
    if (first.size % parts == 0)
      return Cut{first, parts};
  if (first.size % 2 == 0)
    return Cut{first, divisorBetween(first.size, 2, wanted)};
  return Cut{first, 2, length == first.size ? 3 : 1};
}

static std::optional<Cut> chooseCut(ContractOp contract, const TargetModel &target) {
  SmallVector<Label> labels = labelsOf(contract);
  auto summed =
      llvm::filter_to_vector(labels, [](Label label) { return label.role == LabelRole::summed && label.size > 1; });
  if (summed.empty() || labels.size() >= abi::maxRank || isInParallelLoop(contract))
    return std::nullopt;
  int64_t length = product(Shape(llvm::map_range(summed, [](Label label) { return label.size; })));
  bool batched = llvm::any_of(labels, [](Label label) { return label.role == LabelRole::batch && label.size > 1; });
  if (auto cut = target.gpu || batched ? std::nullopt : cutBySamples(contract, summed[0], length, {target}))
    return cut;
  int64_t most = partsWanted(contract.result().numel(), length, batched, target);
  for (const Label &label : summed)
    if (int64_t parts = divisorBetween(label.size, 2, most); parts != 0 && most >= 4)
      return Cut{label, parts};
  return std::nullopt;
}

/// For a small result of a long sum, such as a convolution's weight gradient.
static Tensor splitContraction(ContractOp contract, const TargetModel &target) {
  std::optional<Cut> cut = chooseCut(contract, target);
  if (!cut)
    return {};
  Equation equation = Equation::parse(contract.getEquation());
  StringRef letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  char fresh = letters[letters.find_first_not_of(contract.getEquation())];
  int64_t each = (cut->label.size - cut->middle) / cut->parts;
  Tensor lhs = contract.getLhs(), rhs = contract.getRhs();
  size_t lhsDim = equation.lhs.find(cut->label.letter), rhsDim = equation.rhs.find(cut->label.letter);
  Equation parted = equation;
  parted.lhs.insert(lhsDim, 1, fresh);
  parted.rhs.insert(rhsDim, 1, fresh);
  parted.result.insert(0, 1, fresh);
  if (cut->middle == 0) {
    lhs = splitDim(lhs, lhsDim, cut->parts);
    return prim::reduce(Combiner::add, prim::contract(parted, lhs, splitDim(rhs, rhsDim, cut->parts)), {0});
  }

  auto halves = [&](Tensor operand, int64_t dim) {
    Shape order = prim::otherDims(operand.rank(), {});
    order.insert(order.begin() + dim + 1, operand.rank());
    return prim::transpose(prim::window(operand, dim, each, each + cut->middle), order);
  };
  Tensor left = halves(lhs, lhsDim), parts = prim::contract(parted, left, halves(rhs, rhsDim));
  lhs = prim::slice(lhs, lhsDim, each, cut->middle);
  Tensor total = prim::contract(equation, lhs, prim::slice(rhs, rhsDim, each, cut->middle));
  for (int64_t part : {0, 1})
    total = prim::apply<AddOp>(total, prim::reshape(prim::slice(parts, 0, part, 1), total.shape()));
  return total;
}

void splitK(ModuleOp module, const PassOptions &options) {
  rewriteOps(module, [&](Operation *op) {
    return TypeSwitch<Operation *, Tensor>(op)
        .Case([&](ReduceOp reduce) { return splitReduction(reduce, options.target); })
        .Case([&](ContractOp contract) { return splitContraction(contract, options.target); })
        .Default(Tensor());
  });
}

} // namespace gradc
