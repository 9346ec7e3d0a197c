#include "ir/analysis/access.h"

#include "ir/graph/primitives.h"

#include <set>

using namespace mlir;

namespace gradc {

SmallVector<Label> labelsOf(ContractOp contract) {
  Equation equation = Equation::parse(contract.getEquation());
  SmallVector<Label> labels;
  for (auto [letter, size] : llvm::zip_equal(equation.result, shapeOf(contract))) {
    bool inLhs = llvm::is_contained(equation.lhs, letter), inRhs = llvm::is_contained(equation.rhs, letter);
    labels.push_back({letter, size, !inRhs ? LabelRole::lhs : inLhs ? LabelRole::batch : LabelRole::rhs});
  }
  for (auto [letter, size] : llvm::zip_equal(equation.lhs, shapeOf(contract.getLhs())))
    if (!llvm::is_contained(equation.result, letter))
      labels.push_back({letter, size, LabelRole::summed});
  return labels;
}

Value viewed(Value value) {
  while (auto view = value.getDefiningOp<View>())
    value = view->getOperand(0);
  return value;
}

Value loadedFor(Value factor) {
  auto cast = viewed(factor).getDefiningOp<CastOp>();
  return viewed(cast && isHalf(cast.operand().dtype()) ? cast.getInput() : factor);
}

Value passedAs(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument)
    return nullptr;
  Operation *owner = argument.getOwner()->getParentOp();
  auto loop = dyn_cast<LoopOp>(owner);
  bool same = loop ? loop.isInvariant(argument.getArgNumber()) : isa<KernelOp>(owner);
  return same ? owner->getOperand(argument.getArgNumber()) : nullptr;
}

ReadOp stateBehind(Value value) {
  Value outside = passedAs(value);
  return outside ? stateBehind(outside) : value.getDefiningOp<ReadOp>();
}

bool holdsAssert(Operation *op) {
  return op->walk([](AssertOp) { return WalkResult::interrupt(); }).wasInterrupted();
}

Block::iterator firstWrite(Block &body) {
  return llvm::find_if(body,
                       [](Operation &op) { return isa<KernelOp>(op) && !op.getRegion(0).getOps<WriteOp>().empty(); });
}

DenseSet<Operation *> guardedKernels(EntryOp entry) {
  DenseSet<Operation *> guarded;
  if (holdsAssert(entry))
    for (Operation &op : llvm::make_range(firstWrite(*entry.getBody()), entry.getBody()->end()))
      op.walk([&](KernelOp kernel) { guarded.insert(kernel); });
  return guarded;
}

Dims iterationShape(Operation *root) {
  if (isa<ScatterOp, InsertOp>(root))
    return shapeOf(root->getOperand(1));
  return shapeOf(isa<ReduceOp, WriteOp, AssertOp>(root) ? root->getOperand(0) : root->getResult(0));
}

Shape innerDims(Operation *root) {
  return TypeSwitch<Operation *, Shape>(root)
      .Case([](ReduceOp reduce) { return Shape(reduce.getDims()); })
      .Case([](ScanOp scan) { return Shape{static_cast<int64_t>(scan.getDim())}; })
      .Case([](ScatterOp scatter) { return prim::otherDims(iterationShape(scatter).size(), scatter.getDims()); })
      .Default(Shape());
}

Indices resultIndex(Operation *root, const Indices &point) {
  auto reduce = dyn_cast<ReduceOp>(root);
  if (!reduce)
    return point;
  Indices kept;
  for (int64_t dim : prim::otherDims(point.size(), reduce.getDims()))
    kept.push_back(point[dim]);
  return kept;
}

Indices pointOf(Operation *root, ArrayRef<Index> axes) {
  Indices point;
  for (int64_t axis : attached<AxesAttr>(root).getAxes())
    point.push_back(axis < 0 ? Index() : axes[axis]);
  return point;
}

Indices operandIndex(IndexSpace &space, OpOperand &use, const Indices &point,
                     function_ref<Index(Value, int64_t)> picked) {
  Operation *op = use.getOwner();
  Indices index;
  if (auto contract = dyn_cast<ContractOp>(op)) {
    Equation equation = Equation::parse(contract.getEquation());
    SmallVector<Label> labels = labelsOf(contract);
    for (char letter : use.getOperandNumber() == 0 ? equation.lhs : equation.rhs)
      index.push_back(
          point[llvm::find_if(labels, [&](Label label) { return label.letter == letter; }) - labels.begin()]);
    return index;
  }
  if (use.getOperandNumber() != 0)
    return point;
  return TypeSwitch<Operation *, Indices>(op)
      .Case([&](View view) { return view.operandIndex(space, point); })
      .Case<GatherOp, ScatterOp>([&](auto lookup) {
        auto positions = lookup.getIndices().begin();
        for (auto [dim, size] : llvm::zip_equal(lookup.getDims(), shapeOf(use.get())))
          index.push_back(dim >= 0 ? point[dim] : picked(*positions++, size));
        return index;
      })
      .Case([&](InsertOp insert) {
        for (auto [coordinate, start] : llvm::zip_equal(point, insert.getStarts()))
          index.push_back(coordinate + start);
        return index;
      })
      .Default(point);
}

bool Access::isAt(const Indices &point) const {
  for (auto [read, wanted, size] : llvm::zip_equal(index, point, shapeOf(tensor)))
    if (size != 1 && read != wanted)
      return false;
  return !needsMemory;
}

std::vector<Access> accessesOf(IndexSpace &space, Operation *root, Indices point, function_ref<bool(Value)> inMemory) {
  if (auto contract = dyn_cast<ContractOp>(root))
    for (auto labels = labelsOf(contract); Label label : llvm::drop_begin(labels, point.size()))
      point.push_back(space.iterate(label.size)[0]);

  std::vector<Access> accesses;
  std::set<std::tuple<void *, Indices, bool>> seen;
  auto anywhere = [&](Value, int64_t size) { return Index::of(space.addVariable(size)); };
  auto visit = [&](auto &self, Operation *op, const Indices &at, bool needsMemory) -> void {
    for (OpOperand &use : op->getOpOperands()) {
      bool throughMemory = needsMemory || isa<ContractOp, PadOp>(op) ||
                           (isa<GatherOp, ScatterOp, InsertOp>(op) && use.getOperandNumber() == 0);
      Indices index = operandIndex(space, use, at, anywhere);
      if (!seen.emplace(use.get().getAsOpaquePointer(), index, throughMemory).second)
        continue;
      if (inMemory(use.get()))
        accesses.push_back({use.get(), index, throughMemory});
      else
        self(self, use.get().getDefiningOp(), index, throughMemory);
    }
  };
  visit(visit, root, point, false);
  return accesses;
}

std::vector<Access> accessesOf(IndexSpace &space, KernelOp kernel, ArrayRef<Index> axes) {
  std::vector<Access> accesses;
  for (Operation &op : *kernel.getBody())
    if (isRoot(&op))
      llvm::append_range(accesses, accessesOf(space, &op, pointOf(&op, axes), isRootOrOperand));
  llvm::erase_if(accesses, [](const Access &access) { return !isa<BlockArgument>(access.tensor); });
  return accesses;
}

} // namespace gradc
