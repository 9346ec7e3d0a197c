// Leaves only what kernels are made of. Afterwards there is no composite, concat or check; no op works on an empty
// tensor, or reduces or scans nothing; sums and products of halves are taken in float32; and each contraction is a
// real matrix product.
#include "ir/analysis/access.h"
#include "ir/graph/primitives.h"
#include "passes/passes.h"

using namespace mlir;

namespace gradc {

static bool isEmpty(Value value) { return product(shapeOf(value)) == 0; }

static Tensor withoutEmptyTensors(Operation *op) {
  if (op->getNumResults() != 1 || op->getNumRegions() > 0 || isa<ConstantOp, CheckOp>(op))
    return {};
  Tensor result = op->getResult(0);
  if (result.numel() == 0)
    return prim::constant(DenseElementsAttr::get(result.type(), ArrayRef<Attribute>()));
  if (llvm::none_of(op->getOperands(), isEmpty))
    return {};
  auto filled = [&](Attribute element) { return prim::constant(DenseElementsAttr::get(result.type(), element)); };
  return TypeSwitch<Operation *, Tensor>(op)
      .Case([&](ReduceOp reduce) {
        return filled(prim::identityOf(reduce.getCombiner(), result.type().getElementType()));
      })
      .Case([&](PadOp pad) { return filled(pad.getFill()); })
      .Case<ContractOp, GatherOp>([&](auto) { return prim::full(result.shape(), 0, result.dtype()); })
      .Case<ScatterOp, InsertOp>([&](auto update) { return update.getBase(); })
      .Default(Tensor());
}

/// Computes in `dtype`, if that is a wider float.
static Tensor widened(Operation *op, DType dtype = DType::float32) {
  Tensor result = op->getResult(0);
  if (!isFloat(result.dtype()) || abi::sizeOf(result.dtype()) >= abi::sizeOf(dtype))
    return {};
  IRMapping wide;
  for (Value operand : op->getOperands())
    if (isFloat(dtypeOf(operand.getType())))
      wide.map(operand, prim::cast(operand, dtype).value());
  Value sum = Scope::current().builder.clone(*op, wide)->getResult(0);
  sum.setType(prim::tensorType(result.shape(), dtype));
  return prim::cast(sum, result.dtype());
}

/// `input`, whose dimensions are `labels`, spread over the dimensions `all`.
static Tensor spread(Tensor input, StringRef labels, StringRef all, Dims shape) {
  Shape permutation, dims;
  for (auto [dim, label] : llvm::enumerate(all)) {
    if (labels.contains(label)) {
      permutation.push_back(labels.find(label));
      dims.push_back(dim);
    }
  }
  return prim::broadcast(prim::transpose(input, permutation), shape, dims);
}

/// Register tiles pay only where each operand's elements are used several times. The exception is a vector times
/// weights, whose layout the contraction gets to choose.
static bool multipliesMatrices(ContractOp contract) {
  std::map<LabelRole, int64_t> sizes{
      {LabelRole::batch, 1}, {LabelRole::lhs, 1}, {LabelRole::rhs, 1}, {LabelRole::summed, 1}};
  for (const Label &label : labelsOf(contract))
    sizes[label.role] *= label.size;
  bool rows = sizes[LabelRole::lhs] > 1, columns = sizes[LabelRole::rhs] > 1;
  bool byWeights = sizes[LabelRole::batch] == 1 && (rows || columns) &&
                   stateBehind(viewed(rows ? contract.getLhs() : contract.getRhs()));
  return sizes[LabelRole::summed] > 1 && ((rows && columns) || byWeights);
}

static Tensor sumOfProducts(ContractOp contract) {
  Equation equation = Equation::parse(contract.getEquation());
  SmallVector<Label> labels = labelsOf(contract);
  // A sum over samples stays outermost, so that it is split as other such sums are.
  if (auto *samples = labels.begin() + equation.result.size();
      samples != labels.end() && samples->letter == equation.lhs[0] && samples->letter == equation.rhs[0])
    std::rotate(labels.begin(), samples, samples + 1);
  std::string all;
  Shape shape, summed;
  for (const Label &label : labels) {
    if (label.role == LabelRole::summed)
      summed.push_back(all.size());
    all += label.letter;
    shape.push_back(label.size);
  }
  Tensor products = prim::apply<MulOp>(spread(contract.getLhs(), equation.lhs, all, shape),
                                       spread(contract.getRhs(), equation.rhs, all, shape));
  return prim::reduce(Combiner::add, products, summed);
}

static Tensor lower(Operation *op) {
  if (Tensor plain = withoutEmptyTensors(op))
    return plain;
  return TypeSwitch<Operation *, Tensor>(op)
      .Case([](Composite composite) { return composite.decompose(); })
      .Case([](ConcatOp concat) { return inserted(concat.getInputs(), concat.getDim(), concat.getType()); })
      .Case([](ReduceOp reduce) {
        bool reducesNothing = reduce.operand().numel() == reduce.result().numel();
        return reducesNothing ? prim::reshape(reduce.getInput(), reduce.result().shape()) : widened(reduce);
      })
      .Case([](ScanOp scan) {
        // A scan cannot be summed in blocks, so it takes its accuracy from float64, as PyTorch's does.
        bool rounds = scan.getCombiner() == Combiner::add || scan.getCombiner() == Combiner::mul;
        return scan.result().size(scan.getDim()) == 1 ? scan.operand()
               : rounds                               ? widened(scan, DType::float64)
                                                      : Tensor();
      })
      .Case([](ScatterOp scatter) { return scatter.getCombiner() == Combiner::add ? widened(scatter) : Tensor(); })
      .Case([](ContractOp contract) {
        Tensor wide = widened(contract);
        return wide || multipliesMatrices(contract) ? wide : sumOfProducts(contract);
      })
      .Default(Tensor());
}

static Tensor assertion(Operation *op) {
  auto check = dyn_cast<CheckOp>(op);
  if (!check)
    return {};
  Tensor holds = check.getHolds();
  if (holds.numel() > 0 && holds.splat() != 1) {
    Tensor all = holds.numel() == 1 ? prim::reshape(holds, {})
                                    : prim::reduce(Combiner::min, holds, prim::otherDims(holds.rank(), {}));
    build<AssertOp>(all.value(), check.getMessage());
  }
  return check.getInput();
}

void decompose(ModuleOp module, const PassOptions &) {
  module.walk([](WriteOp write) {
    if (isEmpty(write.getValue()))
      write.erase();
  });
  rewriteOps(module, lower);
  // A check counts only while its result is used, and an assert is never dead.
  eraseDeadOps(module);
  rewriteOps(module, assertion);
}

} // namespace gradc
