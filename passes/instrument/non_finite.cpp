// Adds run-time checks that name the first node to make a NaN or an infinity. It expects that autodiff has just given
// each op its node and its phase.
//
// Each float value that leaves its node gets a level: finite, infinite or NaN. A node makes a fault when that level is
// above those of all that it was given. So the infinities of a mask pass, unless they come out at the end.
#include "ir/graph/entries.h"
#include "ir/graph/origin.h"
#include "ir/graph/primitives.h"
#include "passes/passes.h"

using namespace mlir;

namespace gradc {
namespace {

enum Level { finite, infinite, notANumber };

Level levelOf(const APFloat &number) { return number.isNaN() ? notANumber : number.isInfinity() ? infinite : finite; }

/// The level of the numbers that are spelled out in `op`.
Level literalLevel(Operation *top) {
  Level level = finite;
  top->walk([&](Operation *op) {
    if (auto pad = dyn_cast<PadOp>(op); pad && isa<FloatAttr>(pad.getFill()))
      level = std::max(level, levelOf(cast<FloatAttr>(pad.getFill()).getValue()));
    if (auto constant = dyn_cast<ConstantOp>(op); constant && isFloat(constant.result().dtype())) {
      DenseElementsAttr table = constant.getValue();
      auto numbers = table.getValues<APFloat>();
      for (int64_t i : llvm::seq(std::min(table.isSplat() ? 1 : maxElements, table.size())))
        level = std::max(level, levelOf(numbers[i]));
    }
  });
  return level;
}

bool isGiven(Value value) { return isa<BlockArgument>(value) || value.getDefiningOp<ReadOp>(); }

bool leavesItsNode(Value value) {
  StringRef node = originOf(value.getLoc()).node;
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    return isa<YieldOp, WriteOp>(user) || originOf(user->getLoc()).node != node;
  });
}

class Checker {
public:
  explicit Checker(EntryOp entry)
      : entry(entry), body(*entry.getBody()), builder(body.getTerminator()), scope(builder, entry.getLoc()) {}

  void run() {
    SmallVector<Value> values(body.getArguments()), results(body.getTerminator()->getOperands());
    for (Operation &op : body) {
      llvm::append_range(values, op.getResults());
      if (auto write = dyn_cast<WriteOp>(op))
        results.push_back(write.getValue());
    }
    llvm::erase_if(values, [](Value value) {
      return !isFloat(dtypeOf(value.getType())) || product(shapeOf(value)) == 0 || value.use_empty() ||
             !(isGiven(value) || leavesItsNode(value));
    });
    allWell = prim::full({}, 1, DType::boolean);
    for (Value value : values) {
      scope.location = value.getLoc();
      levels[value] = measure(value);
      if (!isGiven(value))
        suspect(value, prim::compare(Predicate::gt, levels[value], inherited(value)));
    }

    // If no node made what comes out, it was given or spelled out, and the first value that holds it is at fault.
    Tensor worst = number(finite);
    for (Value result : results)
      if (Tensor level = levels.lookup(result))
        worst = prim::apply<MaxOp>(worst, level);
    for (Value value : values) {
      scope.location = value.getLoc();
      suspect(value, prim::compare(Predicate::eq, levels[value], worst));
      assertBlameless(value);
    }
  }

private:
  static Tensor number(Level level) { return prim::full({}, level, DType::int32); }

  static Tensor measure(Tensor value) {
    Tensor sizes = prim::apply<AbsOp>(value);
    Tensor most = value.rank() == 0 ? sizes : prim::reduce(Combiner::max, sizes, prim::otherDims(value.rank(), {}));
    Tensor isInfinite = prim::compare(Predicate::eq, most, prim::full({}, INFINITY, most.dtype()));
    return prim::apply<SelectOp>(prim::compare(Predicate::ne, most, most), number(notANumber),
                                 prim::cast(isInfinite, DType::int32));
  }

  /// The highest level among the values that `value` is computed from.
  Tensor inherited(Value value) {
    Level literal = finite;
    SetVector<Value> sources;
    SetVector<Operation *> ops;
    ops.insert(value.getDefiningOp());
    for (size_t next = 0; next < ops.size(); ++next) {
      literal = std::max(literal, literalLevel(ops[next]));
      for (Value operand : ops[next]->getOperands()) {
        if (levels.contains(operand))
          sources.insert(operand);
        else if (operand.getDefiningOp() && isFloat(dtypeOf(operand.getType())))
          ops.insert(operand.getDefiningOp());
      }
    }
    Tensor level = number(literal);
    for (Value source : sources)
      level = prim::apply<MaxOp>(level, levels[source]);
    return level;
  }

  std::string culprit(Value value) {
    if (auto argument = dyn_cast<BlockArgument>(value))
      return "the input '" + cast<StringAttr>(entry.getInputs()[argument.getArgNumber()]).str() + "'";
    if (auto read = value.getDefiningOp<ReadOp>())
      return "the state '" + read.getState().str() + "'";
    Phase phase = originOf(value.getLoc()).phase;
    if (phase != Phase::update)
      return std::string("its ") + nameOf(phase) + " pass";
    for (Operation *user : value.getUsers())
      if (auto write = dyn_cast<WriteOp>(user))
        return "the update of '" + write.getState().str() + "'";
    return "the update";
  }

  /// Only the first suspect is blamed, so the order in which checks run does not matter.
  void suspect(Value value, Tensor atFault) {
    Tensor &level = blamed[value];
    level = prim::apply<SelectOp>(prim::apply<AndOp>(atFault, allWell), levels[value], level ? level : number(finite));
    allWell = prim::apply<AndOp>(allWell, prim::compare(Predicate::eq, level, number(finite)));
  }

  void assertBlameless(Value value) {
    Location location = isa<BlockArgument>(value) ? entry.getLoc() : value.getLoc();
    for (auto [level, what] : {std::pair(infinite, "an infinity"), std::pair(notANumber, "a NaN")})
      build<AssertOp>(prim::compare(Predicate::ne, blamed[value], number(level)).value(),
                      errorMessage(location, culprit(value) + (isGiven(value) ? " holds " : " makes ") + what));
  }

  EntryOp entry;
  Block &body;
  OpBuilder builder;
  Scope scope;
  DenseMap<Value, Tensor> levels, blamed;
  Tensor allWell;
};

} // namespace

void addNanChecks(ModuleOp module, const PassOptions &options) {
  if (!options.checksNan)
    return;
  // Gradient rules also build gradients that nothing asks for.
  eraseDeadOps(module);
  for (EntryOp entry : module.getOps<EntryOp>())
    if (!isInternal(entry))
      Checker(entry).run();
}

} // namespace gradc
