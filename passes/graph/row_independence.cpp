// Works back from the outputs of both graphs at once. Each step makes one of two claims about a value:
// - it is the same in both graphs, and depends on no row; or
// - the element at each row-major position belongs to row `position / stride % rows`, depends on no other row, and is
//   computed in the same way whichever row that is.
// An op turns the claim about its result into one about each operand. Whatever it has no rule for ends the proof.
#include "passes/graph/row_independence.h"

#include "ir/graph/entries.h"
#include "passes/autodiff/samples.h"

using namespace mlir;

namespace gradc {
namespace {

using autodiff::strideOf;

constexpr int64_t noRows = -1;
/// An axis or `noRows`; or nothing, if rows would mix or move.
using Axis = std::optional<int64_t>;

/// The axis of `operand` that `axis` of its op's result comes from.
Axis sourceAxis(OpOperand &operand, int64_t axis) {
  for (int64_t dim : llvm::seq(Tensor(operand.get()).rank()))
    if (autodiff::resultDim(operand, dim) == axis)
      return dim;
  Operation *op = operand.getOwner();
  bool servesAllRows = isa<BroadcastOp, ContractOp, GatherOp>(op);
  return servesAllRows ? Axis(noRows) : std::nullopt;
}

/// The one element that fills `value`, or null. A front end may have folded it at one size, and not at the other.
Attribute fillOf(Value value) {
  while (isa_and_present<View>(value.getDefiningOp()) && !value.getDefiningOp<PadOp>())
    value = value.getDefiningOp()->getOperand(0);
  auto constant = value.getDefiningOp<ConstantOp>();
  return constant && constant.getValue().isSplat() ? constant.getValue().getSplatValue<Attribute>() : nullptr;
}

/// One value, in the graph for few rows and in that for many.
struct Twins {
  Value few, many;
};

class Prover {
public:
  Prover(int64_t fewRows, int64_t manyRows) : fewRows(fewRows), manyRows(manyRows) {}

  RowProof run(EntryOp few, EntryOp many) {
    RowProof proof;
    SmallVector<Value> tensors = tensorsOf(few), others = tensorsOf(many);
    if (few.getInputs() != many.getInputs() || few.getOutputs() != many.getOutputs())
      return proof;
    for (auto [tensor, other] : llvm::zip_equal(tensors, others)) {
      Axis axis = rowAxis({tensor, other});
      if (!axis || !follows({tensor, other}, outermostStride(tensor, *axis)))
        return {.obstacle = obstacle ? obstacle : LocationAttr(tensor.getLoc())};
      proof.axes.push_back(*axis);
    }
    proof.holds = effectsAllow(few, many);
    proof.obstacle = obstacle;
    return proof;
  }

private:
  /// The one axis that differs, which must grow in step with the rows.
  Axis rowAxis(Twins value) const {
    Dims few = shapeOf(value.few), many = shapeOf(value.many);
    if (few.size() != many.size() || dtypeOf(value.few.getType()) != dtypeOf(value.many.getType()))
      return std::nullopt;
    int64_t found = noRows;
    for (int64_t axis : llvm::seq(few.size())) {
      if (few[axis] == many[axis])
        continue;
      if (found != noRows || few[axis] % fewRows != 0 || few[axis] / fewRows * manyRows != many[axis])
        return std::nullopt;
      found = axis;
    }
    return found;
  }

  /// The stride of rows that lie one after another along `axis`, as a caller's do.
  int64_t outermostStride(Value few, int64_t axis) const {
    return axis == noRows ? noRows : shapeOf(few)[axis] / fewRows * strideOf(shapeOf(few), axis);
  }

  /// Whether the claim holds. It is taken as given while it is being proved, which is induction over a loop's steps.
  bool follows(Twins value, int64_t stride) {
    if (!claims.insert({value.few, value.many, stride}) || check(value, stride))
      return true;
    if (!obstacle)
      obstacle = value.few.getLoc();
    return false;
  }

  bool check(Twins value, int64_t stride) {
    Axis axis = rowAxis(value);
    if (!axis || (*axis == noRows) != (stride == noRows))
      return false;
    Dims shape = shapeOf(value.few);
    if (product(shape) == 0 || (fillOf(value.few) && fillOf(value.few) == fillOf(value.many)))
      return true;
    if (*axis != noRows)
      if (int64_t inner = strideOf(shape, *axis); stride % inner != 0 || shape[*axis] % (stride / inner * fewRows) != 0)
        return false;
    if (auto argument = dyn_cast<BlockArgument>(value.few))
      return checkArgument(argument, dyn_cast<BlockArgument>(value.many), *axis, stride);
    auto few = cast<OpResult>(value.few), many = dyn_cast<OpResult>(value.many);
    return many && few.getResultNumber() == many.getResultNumber() && isSameOp(few.getOwner(), many.getOwner()) &&
           checkResult(few, many.getOwner(), *axis, stride);
  }

  static bool isSameOp(Operation *few, Operation *many) {
    return few->getName() == many->getName() && few->getNumOperands() == many->getNumOperands() &&
           few->getPropertiesAsAttribute() == many->getPropertiesAsAttribute();
  }

  bool checkResult(OpResult result, Operation *twin, int64_t axis, int64_t stride) {
    Operation *op = result.getOwner();
    if (auto loop = dyn_cast<LoopOp>(op)) {
      size_t number = result.getResultNumber();
      return number < loop.getCarried() ? checkCarried(loop, cast<LoopOp>(twin), number, stride)
                                        : follows(yielded(loop, cast<LoopOp>(twin), number), stride);
    }
    if (op->getNumOperands() == 0) {
      auto iota = dyn_cast<IotaOp>(op);
      return axis == noRows || isa<EmptyOp>(op) || (iota && iota.getDim() != axis);
    }
    for (auto [operand, other] : llvm::zip_equal(op->getOpOperands(), twin->getOperands())) {
      int64_t own = stride;
      if (axis != noRows && !isa<ReshapeOp>(op)) {
        Axis source = sourceAxis(operand, axis);
        if (!source)
          return false;
        own = *source == noRows ? noRows
                                : stride / strideOf(shapeOf(result), axis) * strideOf(shapeOf(operand.get()), *source);
      }
      // The op that takes rows where it should not is at fault, and not the one that gives them.
      Twins input{operand.get(), other};
      if ((own == noRows) != (rowAxis(input) == noRows) || !follows(input, own))
        return false;
    }
    return true;
  }

  static Twins yielded(LoopOp few, LoopOp many, size_t number) {
    return {few.getYielded()[number], many.getYielded()[number]};
  }

  bool checkCarried(LoopOp few, LoopOp many, size_t number, int64_t stride) {
    return follows({few.getOperand(number), many.getOperand(number)}, stride) &&
           follows(yielded(few, many, number), stride);
  }

  bool checkArgument(BlockArgument few, BlockArgument many, int64_t axis, int64_t stride) {
    size_t number = few.getArgNumber();
    if (!many || many.getArgNumber() != number)
      return false;
    auto loop = dyn_cast<LoopOp>(few.getOwner()->getParentOp()),
         twin = dyn_cast<LoopOp>(many.getOwner()->getParentOp());
    if (!loop || !twin)
      return !loop && !twin && stride == outermostStride(few, axis);
    return isSameOp(loop, twin) &&
           (number < loop.getCarried() ? checkCarried(loop, twin, number, stride)
                                       : follows({loop.getOperand(number), twin.getOperand(number)}, stride));
  }

  /// No state may be written, and each check must be one of single rows, or of none.
  bool effectsAllow(EntryOp few, EntryOp many) {
    auto effectsOf = [](EntryOp entry) {
      SmallVector<Operation *> effects;
      entry.walk([&](Operation *op) {
        if (isa<AssertOp, WriteOp>(op))
          effects.push_back(op);
      });
      return effects;
    };
    SmallVector<Operation *> effects = effectsOf(few), others = effectsOf(many);
    if (effects.size() != others.size())
      return false;
    for (auto [effect, other] : llvm::zip_equal(effects, others)) {
      if (!isa<AssertOp>(effect) || !isa<AssertOp>(other) ||
          !checksSingleRows({effect->getOperand(0), other->getOperand(0)})) {
        obstacle = effect->getLoc();
        return false;
      }
    }
    return true;
  }

  bool checksSingleRows(Twins holds) {
    auto all = holds.few.getDefiningOp<ReduceOp>(), twin = holds.many.getDefiningOp<ReduceOp>();
    if (all && twin && isSameOp(all, twin) && all.getCombiner() == Combiner::min)
      holds = {all.getInput(), twin.getInput()};
    Axis axis = rowAxis(holds);
    if (!axis || *axis == noRows)
      return follows(holds, noRows);
    // No output says where in that axis the rows lie, so each place is tried.
    int64_t perRow = shapeOf(holds.few)[*axis] / fewRows;
    for (int64_t parts = 1; parts <= perRow; ++parts) {
      size_t proved = claims.size();
      if (perRow % parts == 0 && follows(holds, outermostStride(holds.few, *axis) / parts))
        return true;
      while (claims.size() > proved)
        claims.pop_back();
    }
    return false;
  }

  int64_t fewRows, manyRows;
  SetVector<std::tuple<Value, Value, int64_t>> claims;
  LocationAttr obstacle;
};

} // namespace

RowProof proveRowsIndependent(EntryOp few, int64_t fewRows, EntryOp many, int64_t manyRows) {
  return Prover(fewRows, manyRows).run(few, many);
}

} // namespace gradc
