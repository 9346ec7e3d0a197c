// What must hold within one kernel, and of each attribute on its op. Users can edit dumps, so nothing is taken on
// trust.
#include "ir/analysis/access.h"
#include "ir/kernel/storage.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace gradc {
namespace {

/// A set of axes has one bit for each, and the nest may cut some of them in two.
constexpr size_t mostAxes = abi::maxRank;

LogicalResult require(Operation *op, bool holds, const Twine &message) {
  return holds ? success() : op->emitOpError(message);
}

/// The kernel's axes along some dimensions of `root`, rising.
Shape axesAlong(Operation *root, Dims dims) {
  Shape axes(llvm::map_range(dims, [&](int64_t dim) { return attached<AxesAttr>(root).getAxes()[dim]; }));
  llvm::erase(axes, -1);
  llvm::sort(axes);
  return axes;
}

LogicalResult verifyAxes(KernelOp kernel, Operation *root) {
  Dims axes = attached<AxesAttr>(root).getAxes(), shape = iterationShape(root), extents = kernel.getExtents();
  auto fits = [&](int64_t axis, int64_t size) {
    return size == 1 ? axis == -1
                     : axis >= 0 && axis < extents.size() && extents[axis] == size && llvm::count(axes, axis) == 1;
  };
  if (!llvm::equal(axes, shape, fits))
    return root->emitOpError("needs a distinct axis of the same size for each dimension, or -1 for a size of 1");
  Shape spanned = axesAlong(root, Layout::rowMajor(shape.size()).order);
  bool spansAll = spanned.size() == extents.size();
  if (isa<ReduceOp, ScanOp, ScatterOp, ContractOp>(root))
    return require(root, spansAll && Dims(axesAlong(root, innerDims(root))) == kernel.getInner(),
                   "must run over all the axes of its kernel, and go along just the inner ones");
  bool spansOuter = spanned.size() + kernel.getInner().size() == extents.size() &&
                    std::ranges::find_first_of(spanned, kernel.getInner()) == spanned.end();
  return require(root, spansAll || spansOuter, "must run over all the axes of its kernel, or over all the outer ones");
}

/// Whether a contraction's inner loop can load `factor` by strides alone.
bool isLoadable(Value factor) {
  bool widened = false;
  for (Operation *op; (op = factor.getDefiningOp()); factor = op->getOperand(0)) {
    bool widens = isa<CastOp>(op) && isHalf(dtypeOf(op->getOperand(0).getType())) &&
                  dtypeOf(factor.getType()) == DType::float32 && !std::exchange(widened, true);
    if (isRoot(op) || isa<PadOp>(op) || !(widens || isa<View>(op)))
      return false;
  }
  return true;
}

LogicalResult verifyMember(KernelOp kernel, Operation *op) {
  auto constant = dyn_cast<ConstantOp>(op);
  bool computed = isa<View, IotaOp, GatherOp>(op) || op->hasTrait<Pointwise>() ||
                  (constant && constant.getValue().isSplat() && !isRoot(op));
  if (!computed && !mustBeRoot(op))
    return op->emitOpError("cannot stand in a kernel");
  if (!isRoot(op))
    return require(op, computed, "must be a root of its kernel");
  if (isa<ContractOp>(op) && !llvm::all_of(op->getOperands(), isLoadable))
    return op->emitOpError("must read views of its kernel's operands");
  if (isa<ScatterOp, InsertOp>(op)) {
    Value base = op->getOperand(0);
    bool chains = isa<InsertOp>(op) && base.getDefiningOp<InsertOp>();
    if (!base.hasOneUse() || !(chains || isa<BlockArgument>(base)))
      return op->emitOpError("must update an operand of its kernel that nothing else reads");
  }
  return verifyAxes(kernel, op);
}

/// Scans and scatters go along their inner axes in a way that other roots cannot join.
LogicalResult verifyCompany(KernelOp kernel, ArrayRef<Operation *> roots) {
  if (llvm::count_if(roots, llvm::IsaPred<ContractOp>) > 1)
    return kernel.emitOpError("can hold only one contraction");
  if (llvm::any_of(roots, llvm::IsaPred<ContractOp>) && llvm::any_of(roots, llvm::IsaPred<ReduceOp>))
    return kernel.emitOpError("cannot hold a reduction beside a contraction");
  if (!kernel.getInner().empty() && llvm::none_of(roots, llvm::IsaPred<ReduceOp, ScanOp, ScatterOp>))
    return kernel.emitOpError("has inner axes, but nothing that goes along them");
  const auto *ordered = llvm::find_if(roots, llvm::IsaPred<ScanOp, ScatterOp>);
  auto belongs = [&](Operation *root) {
    return root == *ordered || (isa<CastOp>(root) && root->getOperand(0).getDefiningOp() == *ordered);
  };
  return require(kernel, ordered == roots.end() || llvm::all_of(roots, belongs),
                 "can hold a scan or a scatter only alone");
}

/// A root's value is in a register, so it can be read only where it is computed.
LogicalResult verifyReadsOfRoots(KernelOp kernel, ArrayRef<Operation *> roots) {
  IndexSpace space;
  Indices axes = space.iterate(kernel.getExtents());
  for (Operation *root : roots) {
    for (const Access &access : accessesOf(space, root, pointOf(root, axes), isRootOrOperand)) {
      Operation *giver = access.tensor.getDefiningOp();
      if (!giver || (isa<InsertOp>(root) && root->getOperand(0) == access.tensor))
        continue;
      if (isa<InsertOp, ScatterOp>(giver) || !access.isAt(resultIndex(giver, pointOf(giver, axes))))
        return root->emitOpError("reads a root of its own kernel elsewhere than at the point that computes it");
    }
  }
  return success();
}

LogicalResult verifyVectorAxis(KernelOp kernel) {
  if (!kernel.getVectorAxis())
    return success();
  for (auto contract : kernel.getOps<ContractOp>())
    for (auto [label, axis] : llvm::zip(labelsOf(contract), attached<AxesAttr>(contract).getAxes()))
      if (axis >= 0 && axis == *kernel.getVectorAxis() && label.role != LabelRole::batch)
        return success();
  return kernel.emitOpError("needs a vector axis that just one operand of its contraction has");
}

LogicalResult verifyLayout(Operation *op, LayoutAttr layout, Type type) {
  Dims shape = cast<ShapedType>(type).getShape(), order = layout.getOrder();
  if (order.size() != shape.size() || !isPermutationVector(order))
    return op->emitOpError("needs a layout whose order is a permutation of the tensor's dimensions");
  int64_t panel = layout.getPanel(), width = order.empty() || product(shape) == 0 ? 0 : shape[order.back()];
  bool widens = isa<StateOp>(op) && panel > width && panel <= 2 * width;
  return require(op, panel == 0 || (panel > 0 && width > 0 && (widens || width % panel == 0)),
                 "needs a panel that divides the tensor's fastest dimension");
}

SmallVector<Type> storedTypes(Operation *op) {
  auto state = dyn_cast<StateOp>(op);
  return state ? SmallVector<Type>{state.getType()} : SmallVector<Type>(op->getResultTypes());
}

bool isSize(int64_t bytes) { return bytes >= 0 && bytes % placeAlignment == 0 && bytes < maxElements << 16; }

} // namespace

LogicalResult KernelOp::verifyRegions() {
  Block &body = *getBody();
  if (body.empty() || !isa<YieldOp>(body.back()) || body.getArgumentTypes() != getOperandTypes() ||
      body.back().getOperandTypes() != getResultTypes())
    return emitOpError("needs an argument for each operand, and a yield of each result");
  Dims extents = getExtents(), inner = getInner();
  if (extents.size() > mostAxes || llvm::any_of(extents, [](int64_t extent) { return extent < 2; }) ||
      !llvm::is_sorted(inner) || llvm::any_of(inner, [&](size_t axis) { return axis >= extents.size(); }))
    return emitOpError("needs extents above 1, and rising inner axes among them");
  SmallVector<Operation *> roots;
  for (Operation &op : body.without_terminator()) {
    if (failed(verifyMember(*this, &op)))
      return failure();
    if (isRoot(&op))
      roots.push_back(&op);
  }
  if (llvm::none_of(roots, [&](Operation *root) { return product(iterationShape(root)) == product(extents); }))
    return emitOpError("needs a root that runs over all its axes");
  DenseSet<Value> yielded;
  for (Value value : body.back().getOperands())
    if (isa<BlockArgument>(value) || !isRoot(value.getDefiningOp()) || !yielded.insert(value).second)
      return emitOpError("must yield distinct roots");
  if (getSchedule() && isa<GemmScheduleAttr, GpuGemmScheduleAttr>(*getSchedule()) == getOps<ContractOp>().empty())
    return emitOpError("must have a GEMM's schedule just if it holds a contraction");
  return success(succeeded(verifyCompany(*this, roots)) && succeeded(verifyReadsOfRoots(*this, roots)) &&
                 succeeded(verifyVectorAxis(*this)));
}

LogicalResult KernelDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  auto belongs = [&](bool holds) { return require(op, holds, "cannot have this " + attribute.getName().strref()); };
  if (attribute.getName() != attribute.getValue().getAbstractAttribute().getName())
    return belongs(false);
  return TypeSwitch<Attribute, LogicalResult>(attribute.getValue())
      .Case([&](AxesAttr) { return belongs(isa_and_present<KernelOp>(op->getParentOp()) && !isa<YieldOp>(op)); })
      .Case([&](RematerializedAttr) { return belongs(op->hasTrait<Pointwise>()); })
      .Case<NumberAttr, LaunchAttr>([&](auto) { return belongs(isa<KernelOp, LoopOp>(op)); })
      .Case([&](UnfusedAttr unfused) {
        return belongs(isa<KernelOp, LoopOp>(op) && llvm::all_of(unfused.getReasons(), llvm::IsaPred<StringAttr>));
      })
      .Case([&](LayoutsAttr layouts) {
        SmallVector<Type> types = storedTypes(op);
        if (!isa<StateOp, KernelOp, EmptyOp>(op) || layouts.getLayouts().size() != types.size() ||
            !llvm::all_of(types, llvm::IsaPred<RankedTensorType>))
          return belongs(false);
        return success(llvm::equal(layouts.getLayouts(), types, [&](LayoutAttr layout, Type type) {
          return succeeded(verifyLayout(op, layout, type));
        }));
      })
      .Case([&](OffsetsAttr offsets) {
        return belongs(isa<StateOp, KernelOp, LoopOp, EmptyOp>(op) &&
                       offsets.getOffsets().size() == storedTypes(op).size() &&
                       llvm::all_of(offsets.getOffsets(), [](int64_t at) { return at == -1 || isSize(at); }));
      })
      .Case([&](DoubleBuffersAttr buffers) {
        return belongs(isa<LoopOp>(op) && llvm::all_of(buffers.getOffsets(), isSize));
      })
      .Case([&](ArenaAttr arena) { return belongs(isa<EntryOp, LoopOp>(op) && isSize(arena.getBytes())); })
      .Case([&](StateSizeAttr size) {
        return belongs(isa<ModuleOp>(op) && isSize(size.getBytes()) && isSize(size.getOwnBytes()) &&
                       placeAlignment <= size.getOwnBytes() && size.getOwnBytes() <= size.getBytes());
      })
      .Default([&](Attribute) { return belongs(false); });
}

} // namespace gradc
