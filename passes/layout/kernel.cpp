#include "passes/layout/kernel.h"

#include "codegen/target/costs.h"
#include "ir/analysis/access.h"
#include "ir/kernel/storage.h"

using namespace mlir;

namespace gradc {
namespace {

/// A tensor that a kernel reads or writes in a layout that is already settled, or state that it may yet lay out.
struct Stream {
  Indices index;
  Index address;
  /// The operand of the kernel's contraction that this is, or -1.
  int operand = -1;
  StateOp freeState;
};

/// How far `index` moves for a step of `variable`.
double strideAlong(const IndexSpace &space, const Index &index, int variable) {
  if (int64_t factor = index.factorOf(variable))
    return std::abs(factor);
  double stride = 0;
  for (auto [other, factor] : index.terms())
    if (space[other].divisor != 0)
      stride += std::abs(factor) * strideAlong(space, space[other].dividend, variable) / space[other].divisor;
  return stride;
}

/// The decisions for one kernel, whose axis i is variable i.
class KernelLayout {
public:
  KernelLayout(KernelOp kernel, SymbolTable &symbols, DenseSet<StateOp> &settled, const DenseSet<Value> &pinned,
               const PassOptions &options)
      : kernel(kernel), extents(kernel.getExtents()), symbols(symbols), settled(settled), pinned(pinned),
        options(options), axes(space.iterate(extents)) {
    for (Operation &op : *kernel.getBody())
      if (isRoot(&op))
        addStreams(&op);
  }

  void run() {
    Shape order = followLargest();
    if (contract) {
      int vectorAxis = chooseVectorAxis();
      kernel.setVectorAxis(vectorAxis);
      order = contractionOrder(vectorAxis);
      layOutWeights(vectorAxis);
    } else if (!kernel.getInner().empty()) {
      layOutFilters(order);
    }
    if (!options.optimize)
      return;
    for (auto [result, value] :
         llvm::zip_equal(kernel.getResults(), kernel.getBody()->getTerminator()->getOperands())) {
      Operation *root = value.getDefiningOp();
      if (isFree(result))
        setLayout(cast<OpResult>(ownerOf(result)), layoutFollowing(order, resultIndex(root, pointOf(root, axes))));
    }
  }

private:
  /// A result that this kernel is the first to write, and that no caller sees.
  bool isFree(OpResult result) const {
    Value updated = updatedBy(result);
    return !pinned.contains(ownerOf(result)) && (!updated || updated.getDefiningOp<EmptyOp>());
  }

  void addStream(const Layout &layout, Dims shape, const Indices &index) {
    streams.push_back({index, layout.address(space, shape, index)});
  }

  void addStreams(Operation *root) {
    Indices point = pointOf(root, axes);
    if (auto write = dyn_cast<WriteOp>(root))
      addStream(layoutOf(symbols, write.getState()), iterationShape(root), point);
    for (OpOperand &use : root->getUses()) {
      OpResult result = isa<YieldOp>(use.getOwner()) ? kernel->getResult(use.getOperandNumber()) : nullptr;
      if (result && !isFree(result) && !updatedBy(result))
        addStream(layoutOf(symbols, result), shapeOf(result), resultIndex(root, point));
    }

    std::vector<Access> accesses = accessesOf(space, root, point, isRootOrOperand);
    for (const Access &access : accesses) {
      if (!isa<BlockArgument>(access.tensor) || passedAs(access.tensor).getDefiningOp<EmptyOp>())
        continue;
      addStream(layoutOf(symbols, access.tensor), shapeOf(access.tensor), access.index);
      if (isa<ContractOp>(root)) {
        contract = cast<ContractOp>(root);
        streams.back().operand = &access != accesses.data();
      }
      if (ReadOp read = stateBehind(access.tensor); read && options.optimize)
        if (StateOp state = layoutOwner(symbols, read.getState()); !settled.contains(state))
          streams.back().freeState = state;
    }
  }

  double stride(const Stream &stream, int variable) const { return strideAlong(space, stream.address, variable); }

  /// The axes from slowest to fastest. Those that `stream` does not move along keep their places.
  Shape follow(Shape order, const Stream &stream) const {
    auto moves = [&](int64_t axis) { return stride(stream, axis) > 0; };
    auto sorted = llvm::filter_to_vector(order, moves);
    llvm::stable_sort(sorted, [&](int64_t a, int64_t b) { return stride(stream, a) > stride(stream, b); });
    auto *next = sorted.begin();
    for (int64_t &axis : order)
      if (moves(axis))
        axis = *next++;
    return order;
  }

  /// The number of points at which `stream` moves, over all the variables.
  double coverage(const Stream &stream) const {
    double points = 1;
    for (int variable : llvm::seq(space.size()))
      if (space[variable].divisor == 0 && (contract || variable < extents.size()) && stride(stream, variable) > 0)
        points *= space[variable].max + 1;
    return points;
  }

  Shape followLargest() const {
    Shape natural = Layout::rowMajor(extents.size()).order, best = natural;
    double largest = 0;
    for (const Stream &stream : streams) {
      Shape order = follow(natural, stream);
      // Among equals, an order that a contraction chose has a reason.
      double size = coverage(stream) * (order == natural ? 1 : 1.5);
      if (size > largest)
        std::tie(largest, best) = std::tie(size, order);
    }
    return best;
  }

  /// The kernel's axes that stand for the result's labels of this role.
  Shape axesWith(LabelRole role) {
    Shape found;
    for (auto [label, coordinate] : llvm::zip(labelsOf(contract), pointOf(contract, axes)))
      if (label.role == role && label.size > 1)
        found.push_back(*coordinate.asVariable());
    return found;
  }

  int operandAlong(int axis) { return llvm::is_contained(axesWith(LabelRole::rhs), axis); }
  int64_t laneCount() {
    return options.target.gpu ? 16 : options.target.vectorBytes / abi::sizeOf(contract.result().dtype());
  }

  /// In vector instructions.
  double costAlong(int axis) {
    double lanes = laneCount(), points = product(extents),
           filled = extents[axis] / (lanes * llvm::divideCeil(extents[axis], laneCount()));
    for (Label label : labelsOf(contract))
      points *= label.role == LabelRole::summed ? label.size : 1;
    CpuCosts costs{options.target};
    double cost = points / lanes / filled;
    for (const Stream &stream : streams) {
      if (stream.operand < 0 && stride(stream, axis) > 1)
        cost += costs.stridedAccess * product(extents);
      bool staysInPlace = stream.freeState || stride(stream, axis) <= 1;
      if (stream.operand == operandAlong(axis) && !staysInPlace)
        cost += costs.packing * coverage(stream);
      if (stream.operand == operandAlong(axis) && stateBehind(loadedFor(contract->getOperand(stream.operand))))
        cost *= costs.weightsAlongVectors;
    }
    return cost;
  }

  int chooseVectorAxis() {
    Shape candidates = axesWith(LabelRole::lhs);
    llvm::append_range(candidates, axesWith(LabelRole::rhs));
    // Among equals, the result's last dimension.
    llvm::sort(candidates, std::greater());
    return *llvm::min_element(candidates, [&](int a, int b) { return costAlong(a) < costAlong(b); });
  }

  Shape contractionOrder(int vectorAxis) {
    Shape order = Layout::rowMajor(extents.size()).order;
    order.erase(order.begin() + vectorAxis);
    order.push_back(vectorAxis);
    return order;
  }

  /// Puts the vector axis last, in panels as wide as a register tile, and the rest in the order of the other operand.
  void layOutWeights(int vectorAxis) {
    auto operand = [&](int number) {
      return llvm::find_if(streams, [&](const Stream &s) { return s.operand == number; });
    };
    auto weights = operand(operandAlong(vectorAxis)), other = operand(1 - operandAlong(vectorAxis));
    for (const Stream &stream : streams)
      if (stream.freeState && stream.operand >= 0)
        settled.insert(stream.freeState);
    if (weights == streams.end() || other == streams.end() || !weights->freeState)
      return;
    auto fast = llvm::find_if(weights->index, [&](const Index &index) { return index.factorOf(vectorAxis) == 1; });
    if (fast == weights->index.end())
      return;
    auto slowness = [&](int64_t dim) -> double {
      const Index &coordinate = weights->index[dim];
      if (&coordinate == &*fast)
        return -1;
      double step = coordinate.terms().empty() ? 0 : stride(*other, coordinate.terms().back().variable);
      return step > 0 ? step : INFINITY;
    };
    Layout layout = Layout::rowMajor(weights->index.size());
    llvm::stable_sort(layout.order, [&](int64_t a, int64_t b) { return slowness(a) > slowness(b); });
    int64_t width = weights->freeState.getType().getDimSize(layout.order.back());
    int64_t panel = laneCount() * options.target.vectorRegisters / 8;
    // Failing that, rows start on a cache line, so that no two threads update the same line.
    int64_t line = options.target.lineBytes / abi::sizeOf(contract.result().dtype());
    if (!options.target.gpu && *fast == axes[vectorAxis] && width == extents[vectorAxis] && width > panel &&
        width % panel == 0)
      layout.panel = panel;
    else if (!options.target.gpu && width > line && width % line != 0)
      layout.panel = llvm::alignTo(width, line);
    setLayout(weights->freeState, layout);
  }

  /// Weights that a reduction reads many times over, as a depthwise convolution does, take the order of its data.
  void layOutFilters(Dims order) {
    for (const Stream &stream : streams) {
      Layout layout = layoutFollowing(order, stream.index);
      if (stream.freeState && coverage(stream) * 8 <= product(extents) && !llvm::is_sorted(layout.order) &&
          settled.insert(stream.freeState).second)
        setLayout(stream.freeState, layout);
    }
  }

  /// Dimensions of size 1 keep their places.
  static Layout layoutFollowing(Dims order, const Indices &index) {
    Layout layout = Layout::rowMajor(index.size());
    Shape moving;
    for (int64_t axis : order)
      if (auto dim = llvm::find(index, Index::of(axis)); dim != index.end())
        moving.push_back(dim - index.begin());
    auto *next = moving.begin();
    for (int64_t &dim : layout.order)
      if (llvm::is_contained(moving, dim))
        dim = *next++;
    return layout;
  }

  KernelOp kernel;
  Dims extents;
  SymbolTable &symbols;
  DenseSet<StateOp> &settled;
  const DenseSet<Value> &pinned;
  const PassOptions &options;
  IndexSpace space;
  Indices axes;
  std::vector<Stream> streams;
  ContractOp contract;
};

} // namespace

void layOutKernel(KernelOp kernel, SymbolTable &symbols, DenseSet<StateOp> &settled, const DenseSet<Value> &pinned,
                  const PassOptions &options) {
  KernelLayout(kernel, symbols, settled, pinned, options).run();
}

} // namespace gradc
