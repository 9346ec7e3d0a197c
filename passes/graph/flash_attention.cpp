// Flash attention: keeps attention's scores out of memory. Where a contraction makes a tensor far larger than its
// operands, and only row reductions and further contractions make anything small of it, those are computed in a
// parallel loop, a tile of the scores at a time. A gradient that sums over the queries takes tiles of keys instead, and
// computes the scores again from the saved row statistics. It expects decomposed graphs.
#include "codegen/target/costs.h"
#include "ir/analysis/access.h"
#include "ir/graph/loop.h"
#include "ir/graph/primitives.h"
#include "passes/passes.h"

#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Analysis/TopologicalSortUtils.h"

using namespace mlir;

namespace gradc {
namespace {

constexpr int64_t shortestSide = 16;

/// Everything that is computed from some scores, of the shape [batch..., queries, keys], before it becomes small.
struct Attention {
  Shape shape;
  llvm::SetVector<Operation *> ops;
  /// The row reductions among `ops`, and the contractions that end the attention.
  llvm::SetVector<Operation *> targets;

  bool holds(Value value) const { return ops.contains(value.getDefiningOp()); }
  bool isScores(Value value) const { return shapeOf(value) == Dims(shape); }
  int64_t keyDim() const { return shape.size() - 1; }

  /// The letters of a final contraction's operand from the attention, and of its other operand.
  std::pair<std::string, std::string> lettersOf(ContractOp contract) const {
    Equation equation = Equation::parse(contract.getEquation());
    return holds(contract.getLhs()) ? std::pair(equation.lhs, equation.rhs) : std::pair(equation.rhs, equation.lhs);
  }

  /// For each dimension of a target's result, the dimension of the scores that it is, or -1.
  Shape dimsOf(Operation *target) const {
    auto contract = dyn_cast<ContractOp>(target);
    if (!contract)
      return prim::otherDims(keyDim(), {});
    std::string letters = lettersOf(contract).first;
    return Shape(llvm::map_range(Equation::parse(contract.getEquation()).result,
                                 [&](char letter) -> int64_t { return letters.find(letter); }));
  }

  /// The last dimension that the target keeps.
  int64_t tiledDim(Operation *target) const { return *llvm::max_element(dimsOf(target)); }
};

bool onlyMovesUnitDims(Operation *op) {
  auto large = [](Value value) {
    return llvm::make_filter_range(shapeOf(value), [](int64_t size) { return size != 1; });
  };
  return isa<ReshapeOp>(op) && llvm::equal(large(op->getOperand(0)), large(op->getResult(0)));
}

bool makesScores(Operation *op) {
  auto contract = dyn_cast_if_present<ContractOp>(op);
  if (!contract || contract.result().rank() < 2 || stateBehind(viewed(contract.getLhs())) ||
      stateBehind(viewed(contract.getRhs())))
    return false;
  Tensor scores = contract.result();
  return std::min(scores.size(-1), scores.size(-2)) >= shortestSide &&
         scores.numel() >= std::max(contract.operand(0).numel(), contract.operand(1).numel());
}

std::optional<Attention> attentionFrom(Operation *first) {
  Attention attention{Shape(shapeOf(first->getResult(0)))};
  attention.ops.insert(first);
  DenseSet<Operation *> searched;
  for (size_t next = 0; next < attention.ops.size(); ++next) {
    Value value = attention.ops[next]->getResult(0);
    // The gradient of the scores comes in from the side.
    for (SmallVector<Operation *> sources{attention.ops[next]}; !sources.empty();) {
      Operation *source = sources.pop_back_val();
      if (makesScores(source) && attention.isScores(source->getResult(0)))
        attention.ops.insert(source);
      else if (source->hasTrait<Pointwise>() && searched.insert(source).second)
        for (Value operand : source->getOperands())
          if (attention.isScores(operand) && operand.getDefiningOp())
            sources.push_back(operand.getDefiningOp());
    }
    for (Operation *user : value.getUsers()) {
      auto reduce = dyn_cast<ReduceOp>(user);
      bool alongRows = reduce && attention.isScores(value) && reduce.getDims() == Dims(attention.keyDim());
      if (alongRows || (isa<ContractOp>(user) && attention.isScores(value)))
        attention.targets.insert(user);
      if (alongRows || user->hasTrait<Pointwise>() || isa<BroadcastOp>(user) || onlyMovesUnitDims(user))
        attention.ops.insert(user);
      else if (!attention.targets.contains(user))
        return std::nullopt;
    }
  }
  for (auto contract : llvm::make_filter_range(attention.targets, llvm::IsaPred<ContractOp>)) {
    Shape kept = attention.dimsOf(contract);
    llvm::erase(kept, -1);
    bool sumsOneSide = kept.size() == attention.keyDim() && attention.tiledDim(contract) >= attention.keyDim() - 1 &&
                       llvm::is_contained(kept, attention.keyDim()) != llvm::is_contained(kept, attention.keyDim() - 1);
    if (!sumsOneSide || attention.ops.contains(contract) ||
        llvm::all_of(contract->getOperands(), [&](Value v) { return attention.holds(v); }))
      return std::nullopt;
  }
  bool isAttention = llvm::any_of(attention.targets, llvm::IsaPred<ReduceOp>) &&
                     llvm::any_of(attention.targets, llvm::IsaPred<ContractOp>);
  return isAttention ? std::optional(attention) : std::nullopt;
}

/// Builds the part of each value that one step needs.
class Tile {
public:
  /// `starts` has a scalar for each dimension of the scores that is cut, and `sizes` the extent of every dimension.
  Tile(const Attention &attention, ArrayRef<Operation *> group, ArrayRef<Tensor> starts, Dims sizes)
      : attention(attention), group(group), starts(starts), sizes(sizes) {}

  Tensor of(Operation *target) { return part(target->getResult(0), attention.dimsOf(target)); }

private:
  /// `dims` gives the dimension of the scores that each of the value's is, or -1.
  Tensor part(Tensor value, Shape dims) {
    for (auto [dim, size] : llvm::zip_equal(dims, shapeOf(value.value())))
      dim = dim >= 0 && starts[dim] && size > 1 ? dim : -1;
    auto &made = parts[value.value()];
    if (auto found = llvm::find_if(made, [&](auto &entry) { return entry.first == dims; }); found != made.end())
      return found->second;
    Tensor built = compute(value, dims);
    return parts[value.value()].emplace_back(dims, built).second;
  }

  Shape shapeFor(Tensor value, Dims dims) const {
    Shape shape = value.shape();
    for (auto [size, dim] : llvm::zip_equal(shape, dims))
      size = dim < 0 ? size : sizes[dim];
    return shape;
  }

  Tensor positions(Dims shape, int64_t along, int64_t dim) {
    Tensor within = prim::iota(shape, along);
    return dim < 0 ? within : prim::apply<AddOp>(within, prim::broadcast(starts[dim], shape, {}));
  }

  /// The row-major position of each element, which keys dropout.
  Tensor counter(Tensor value, Dims dims) {
    Shape shape = shapeFor(value, dims);
    Tensor sum = prim::full(shape, 0, DType::int64);
    for (auto [along, dim] : llvm::enumerate(dims))
      sum = prim::apply<AddOp>(prim::apply<MulOp>(sum, prim::full(shape, value.size(along), DType::int64)),
                               positions(shape, along, dim));
    return prim::cast(sum, value.dtype());
  }

  /// A last tile that runs over the end reads the last element again.
  Tensor lookUp(Tensor value, Dims dims) {
    Shape shape = shapeFor(value, dims), followed;
    SmallVector<Tensor> indices;
    for (auto [along, dim] : llvm::enumerate(dims)) {
      followed.push_back(dim < 0 ? static_cast<int64_t>(along) : -1);
      if (dim >= 0)
        indices.push_back(positions(shape, along, dim));
    }
    return indices.empty() ? redoViews(value) : prim::gather(redoViews(value), indices, followed);
  }

  Tensor contract(ContractOp op, Dims dims) {
    Equation equation = Equation::parse(op.getEquation());
    auto operand = [&](Value value, StringRef letters) {
      Shape own(llvm::map_range(letters, [&](char letter) {
        size_t place = equation.result.find(letter);
        return place == std::string::npos ? -1 : dims[place];
      }));
      return attention.targets.contains(op) && attention.holds(value) ? part(value, own) : lookUp(value, own);
    };
    Tensor lhs = operand(op.getLhs(), equation.lhs);
    return prim::contract(equation, lhs, operand(op.getRhs(), equation.rhs));
  }

  Tensor compute(Tensor value, Dims dims) {
    Operation *op = value.value().getDefiningOp();
    if (!op || (attention.targets.contains(op) && !llvm::is_contained(group, op)))
      return lookUp(value, dims);
    Scope scope(Scope::current().builder, op->getLoc());
    Shape shape = shapeFor(value, dims), from;
    if (value.splat())
      return prim::constant(cast<ConstantOp>(op).getValue().resizeSplat(prim::tensorType(shape, value.dtype())));
    if (auto iota = dyn_cast<IotaOp>(op))
      return prim::cast(positions(shape, iota.getDim(), dims[iota.getDim()]), value.dtype());
    if (isa<ReshapeOp>(op) && op->getOperand(0).getDefiningOp<IotaOp>() && shapeOf(op->getOperand(0)).size() == 1)
      return counter(value, dims);
    if (isa<ContractOp>(op) && (attention.ops.contains(op) || attention.targets.contains(op)))
      return contract(cast<ContractOp>(op), dims);

    if (auto broadcast = dyn_cast<BroadcastOp>(op)) {
      from = Shape(llvm::map_range(broadcast.getDims(), [&](int64_t dim) { return dims[dim]; }));
    } else if (onlyMovesUnitDims(op)) {
      size_t next = 0;
      for (int64_t size : shapeOf(op->getOperand(0))) {
        while (size != 1 && value.size(next) == 1)
          ++next;
        from.push_back(size == 1 ? -1 : dims[next++]);
      }
    } else if (op->hasTrait<Pointwise>() || attention.targets.contains(op)) {
      from.assign(dims);
      if (isa<ReduceOp>(op))
        from.push_back(-1);
    } else {
      return lookUp(value, dims);
    }
    return withOperands(op, llvm::map_to_vector(op->getOperands(), [&](Value input) { return part(input, from); }),
                        shape);
  }

  const Attention &attention;
  ArrayRef<Operation *> group;
  ArrayRef<Tensor> starts;
  Dims sizes;
  DenseMap<Value, SmallVector<std::pair<Shape, Tensor>, 1>> parts;
};

/// The whole result of a target, from its stacked tiles. `counts` has the steps along each dimension of the scores.
Tensor assemble(Tensor stacked, Tensor whole, Dims dims, Dims counts) {
  Shape shape(counts), order, merged;
  llvm::append_range(shape, shapeOf(stacked.value()).drop_front());
  for (auto [place, dim] : llvm::enumerate(dims)) {
    if (dim >= 0)
      order.push_back(dim);
    order.push_back(counts.size() + place);
    merged.push_back(stacked.size(place + 1) * (dim >= 0 ? counts[dim] : 1));
  }
  llvm::append_range(order, prim::otherDims(counts.size(), order));
  Tensor padded = prim::reshape(prim::transpose(prim::reshape(stacked, shape), order), merged);
  return merged == whole.shape() ? padded
                                 : prim::slice(padded, whole.shape(), Shape(dims.size(), 0), Shape(dims.size(), 1));
}

/// Many small heads are each one tile. All their gradients then share one loop, and one copy of the scores.
bool takesWholeHeads(const Attention &attention, const PassOptions &options) {
  return !options.target.gpu &&
         product(Dims(attention.shape).take_back(2)) <= CpuCosts{options.target}.scoresInWholeHead &&
         product(Dims(attention.shape).drop_back(2)) >= 8 && llvm::any_of(attention.targets, [&](Operation *target) {
           return attention.tiledDim(target) == attention.keyDim();
         });
}

int64_t tileSize(const Attention &attention, int64_t tiled, const PassOptions &options) {
  int64_t extent = attention.shape[tiled], across = product(Dims(attention.shape).take_back(2)) / extent;
  // A GPU's tile should fit in shared memory, and it needs many. A CPU's should fit in its second-level cache.
  const std::optional<cuda::Gpu> &gpu = options.target.gpu;
  int64_t most = (gpu ? std::min(GpuCosts{*gpu}.tileElements, product(attention.shape) / gpu->multiprocessors)
                      : CpuCosts{options.target}.scoresInTile) /
                 across;
  most = llvm::bit_floor<uint64_t>(std::max<int64_t>(most, gpu ? 16 : 64));
  return llvm::divideCeil(extent, llvm::divideCeil(extent, most));
}

/// Whether some target of `group` needs the whole result of another.
bool feedsItself(ArrayRef<Operation *> group) {
  SetVector<Operation *> later;
  for (Operation *target : llvm::make_filter_range(group, llvm::IsaPred<ContractOp>))
    getForwardSlice(target->getResult(0), &later);
  return llvm::any_of(group, [&](Operation *target) { return later.contains(target); });
}

void computeInLoop(const Attention &attention, ArrayRef<Operation *> group, const PassOptions &options) {
  int64_t tiled = attention.tiledDim(group[0]);
  Shape sizes = attention.shape, counts;
  std::fill_n(sizes.begin(), sizes.size() - 2, 1);
  if (!takesWholeHeads(attention, options))
    sizes[tiled] = tileSize(attention, tiled, options);
  for (auto [extent, size] : llvm::zip_equal(attention.shape, sizes))
    counts.push_back(llvm::divideCeil(extent, size));

  OpBuilder builder(group.back());
  Scope scope(builder, group.back()->getLoc());
  int64_t steps = product(counts);
  LoopOp loop = buildLoop(steps, false, {}, prim::iota({steps}, 0), [&](ArrayRef<Tensor>, ArrayRef<Tensor> step) {
    SmallVector<Tensor> starts;
    auto number = [](int64_t value) { return prim::full({}, value, DType::int64); };
    for (auto [dim, count] : llvm::enumerate(counts)) {
      Tensor rounds = prim::apply<DivOp>(step[0], number(product(Dims(counts).drop_front(dim + 1))));
      Tensor start = prim::apply<MulOp>(prim::apply<RemOp>(rounds, number(count)), number(sizes[dim]));
      starts.push_back(count > 1 ? start : Tensor());
    }
    Tile tile(attention, group, starts, sizes);
    return SmallVector<Tensor>(llvm::map_range(group, [&](Operation *target) { return tile.of(target); }));
  });
  loop.setParallel(true);
  for (auto [target, stacked] : llvm::zip_equal(group, loop.getResults()))
    target->getResult(0).replaceAllUsesWith(
        assemble(stacked, target->getResult(0), attention.dimsOf(target), counts).value());
  sortTopologically(loop->getBlock());
}

void tileAttention(const Attention &attention, const PassOptions &options) {
  // The contractions along the rows each end a group, and those along the columns make the last one.
  SmallVector<Operation *> targets(attention.targets.getArrayRef()), group, columns;
  llvm::sort(targets, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  auto finish = [&](SmallVector<Operation *> &members) {
    llvm::sort(members, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
    if (members.size() > 1 && feedsItself(members))
      llvm::for_each(members, [&](Operation *target) { computeInLoop(attention, target, options); });
    else if (!members.empty())
      computeInLoop(attention, members, options);
    members.clear();
  };
  for (Operation *target : targets) {
    bool joins = !columns.empty() && takesWholeHeads(attention, options);
    (joins || attention.tiledDim(target) == attention.keyDim() ? columns : group).push_back(target);
    if (!group.empty() && isa<ContractOp>(group.back()))
      finish(group);
  }
  finish(group);
  finish(columns);
}

} // namespace

void useFlashAttention(ModuleOp module, const PassOptions &options) {
  if (!options.optimize)
    return;
  for (auto entry : module.getOps<EntryOp>()) {
    DenseSet<Operation *> seen;
    for (ContractOp first : llvm::to_vector(entry.getOps<ContractOp>())) {
      Tensor scores = first.result();
      if (seen.contains(first) || !makesScores(first) || 2 * scores.rank() + 2 > abi::maxRank ||
          (!options.target.gpu && scores.numel() < CpuCosts{options.target}.scoresWorthTiling))
        continue;
      std::optional<Attention> attention = attentionFrom(first);
      if (attention && llvm::none_of(llvm::concat<Operation *const>(attention->ops, attention->targets),
                                     [&](Operation *op) { return seen.contains(op); })) {
        seen.insert_range(attention->ops);
        seen.insert_range(attention->targets);
        tileAttention(*attention, options);
      }
    }
  }
  eraseDeadOps(module);
}

} // namespace gradc
