#include "ir/analysis/nest.h"

#include "ir/graph/primitives.h"
#include "ir/kernel/storage.h"
#include "runtime/abi/abi.h"

using namespace mlir;

namespace gradc {

AxisSet Nest::axesOf(const Index &index) const {
  AxisSet set = 0;
  for (auto [variable, factor] : index.terms()) {
    if (variable < axes.size())
      set |= bitOf(variable);
    else
      set |= space[variable].divisor != 0 ? axesOf(space[variable].dividend) : nodes[picked.at(variable)].axes;
  }
  return set;
}

SmallVector<int> Nest::pickersOf(const Index &index) const {
  SmallVector<int> pickers;
  for (auto [variable, factor] : index.terms()) {
    if (space[variable].divisor != 0)
      llvm::append_range(pickers, pickersOf(space[variable].dividend));
    else if (variable >= axes.size())
      pickers.push_back(picked.at(variable));
  }
  return pickers;
}

SmallVector<int> Nest::inputsOf(int node) const {
  SmallVector<int> inputs = pickersOf(nodes[node].index);
  llvm::append_range(inputs, nodes[node].operands);
  return inputs;
}

std::optional<int64_t> Nest::stride(const Index &index, int axis) const {
  int64_t factor = index.factorOf(axis);
  return axesOf(index - Index::of(axis) * factor) & bitOf(axis) ? std::nullopt : std::optional(factor);
}

SmallVector<int> Nest::axesWhere(function_ref<bool(const Axis &)> wanted) const {
  return llvm::filter_to_vector(llvm::seq<int>(axes.size()),
                                [&](int axis) { return axes[axis].extent > 1 && wanted(axes[axis]); });
}

SmallVector<int> Nest::axesInOrder(bool inner) const {
  SmallVector<int> found = axesWhere([&](const Axis &axis) { return axis.inner == inner; });
  auto distance = [&](int axis) {
    int64_t sum = 0;
    for (const Stream &stream : streams())
      sum += std::abs(stream.address.factorOf(axis));
    return sum;
  };
  if (!inner || !sequential)
    llvm::stable_sort(found, [&](int a, int b) { return distance(a) > distance(b); });
  return found;
}

SmallVector<int> Nest::axesInOrder(LabelRole role, int load) const {
  SmallVector<int> found = axesWhere([&](const Axis &axis) { return axis.role == role; });
  auto distance = [&](int axis) { return std::abs(stride(nodes[load].index, axis).value_or(maxElements)); };
  llvm::stable_sort(found, [&](int a, int b) { return distance(a) > distance(b); });
  return found;
}

std::vector<Nest::Stream> Nest::streams() const {
  std::vector<Stream> all;
  for (const Node &node : nodes)
    if (node.kind == Kind::load)
      all.push_back({node.buffer, node.index, node.dtype, false});
  for (const Store &store : stores)
    all.push_back({store.buffer, store.address, nodes[store.value].dtype, true});
  return all;
}

std::vector<Nest::Stream> Nest::contiguousStreams(int axis) const {
  std::vector<Stream> found;
  for (const Stream &stream : streams())
    if (stride(stream.address, axis) == 1 && pickersOf(stream.address).empty())
      found.push_back(stream);
  return found;
}

Index Nest::pickedPart(const Index &index) const {
  Index part;
  for (auto [variable, factor] : index.terms())
    if (picked.contains(variable))
      part = part + Index::of(variable);
  return part;
}

int Nest::loadOf(int operand) const {
  int node = nodes[contraction].operands[operand];
  return nodes[node].kind == Kind::load ? node : nodes[node].operands[0];
}

int Nest::vectorAxis() const {
  return axesWhere([](const Axis &axis) { return axis.vectors; }).front();
}

void Nest::makeInner(int axis) {
  axes[axis].inner = true;
  for (Store &store : stores)
    store.inner = true;
}

bool Nest::writesState() const {
  return llvm::any_of(buffers, [](const Buffer &buffer) { return buffer.state; });
}

bool Nest::readsWrittenState(int buffer) const {
  auto read = buffers[buffer].tensor ? buffers[buffer].tensor.getDefiningOp<ReadOp>() : nullptr;
  return read && llvm::is_contained(buffers, Buffer{.state = read.getStateAttr()});
}

std::vector<int64_t> Nest::fingerprint() const {
  std::vector<int64_t> words;
  auto add = [&](auto... values) { (words.push_back(static_cast<int64_t>(values)), ...); };
  auto addUniqued = [&](auto value) { add(reinterpret_cast<intptr_t>(value.getAsOpaquePointer())); };
  auto addIndex = [&](const Index &index) {
    add(index.constant(), index.terms().size());
    for (auto [variable, factor] : index.terms())
      add(variable, factor);
  };
  add(space.size(), axes.size(), buffers.size(), nodes.size(), stores.size(), sequential, repeats, contraction);
  for (int variable : llvm::seq(space.size())) {
    add(space[variable].min, space[variable].max, space[variable].divisor, picked.lookup_or(variable, -1));
    addIndex(space[variable].dividend);
  }
  for (const auto &[extent, inner, role, vectors] : axes)
    add(extent, inner, role, vectors);
  for (int buffer : llvm::seq<int>(buffers.size()))
    add(readsWrittenState(buffer));
  // These bindings stop compiling when a field is added.
  for (const auto &[kind, dtype, operands, op, value, index, bound, buffer, combiner, along, stage, root] : nodes) {
    add(kind, dtype, bound, buffer, combiner, along, stage, root, op != nullptr, operands.size());
    llvm::append_range(words, operands);
    addUniqued(value);
    addIndex(index);
    if (op) {
      addUniqued(op->getName());
      addUniqued(op->getPropertiesAsAttribute());
    }
  }
  for (const auto &[buffer, address, value, inner, combiner, overwrites] : stores) {
    add(buffer, value, inner, combiner, overwrites);
    addIndex(address);
  }
  return words;
}

AxisSet Nest::innerAxes() const {
  AxisSet set = 0;
  for (int axis : axesWhere([](const Axis &one) { return one.inner; }))
    set |= bitOf(axis);
  return set;
}

int64_t Nest::points(ArrayRef<int> over) const {
  return llvm::product_of(llvm::map_range(over, [&](int axis) { return axes[axis].extent; }));
}

namespace {

using Kind = Nest::Kind;
using Node = Nest::Node;
constexpr int always = -1;

/// An axis of the kernel or a summed label, and the extents of the pieces that it is cut into.
struct Origin {
  Nest::Axis axis;
  Shape pieces;
};

class NestBuilder {
public:
  NestBuilder(KernelOp kernel, SymbolTable &symbols, ArrayRef<Origin> origins,
              function_ref<int64_t(StringRef)> checkNumber)
      : kernel(kernel), symbols(symbols), checkNumber(checkNumber) {
    for (const Origin &origin : origins) {
      coordinates.push_back(IndexSpace::linearize(nest.space.iterate(origin.pieces), origin.pieces));
      for (int64_t extent : origin.pieces) {
        (origin.axis.inner ? inner : outer) |= bitOf(nest.axes.size());
        nest.axes.push_back({extent, origin.axis.inner, origin.axis.role});
      }
      nest.axes.back().vectors = origin.axis.vectors;
    }
  }

  Nest run() {
    nest.repeats = isa<LoopOp>(kernel->getParentOp());
    for (Operation &op : *kernel.getBody())
      if (isRoot(&op))
        addRoot(&op);
    return std::move(nest);
  }

private:
  int add(Node node) {
    int number = nest.nodes.size();
    Node &added = nest.nodes.emplace_back(std::move(node));
    added.axes = nest.axesOf(added.index);
    for (int input : nest.inputsOf(number)) {
      added.axes |= nest.nodes[input].axes;
      added.stage = std::max(added.stage, nest.nodes[input].stage);
    }
    if (added.kind >= Kind::reduce)
      added.axes = added.kind == Kind::scan ? outer | inner : outer;
    added.stage += added.kind == Kind::reduce;
    return number;
  }

  int constant(TypedAttr value) {
    return add({.kind = Kind::constant, .dtype = dtypeOf(value.getType()), .value = value});
  }

  int bufferFor(Buffer buffer) {
    if (buffer.tensor)
      buffer.tensor = ownerOf(buffer.tensor);
    int number = llvm::find(nest.buffers, buffer) - nest.buffers.begin();
    if (number == nest.buffers.size())
      nest.buffers.push_back(buffer);
    return number;
  }

  Index addressIn(Value tensor, const Indices &index) {
    return layoutOf(symbols, tensor).address(nest.space, shapeOf(tensor), index);
  }

  Indices indexOf(OpOperand &use, const Indices &point, int guard) {
    return operandIndex(nest.space, use, point, [&](Value positions, int64_t size) {
      if (size == 1)
        return Index();
      int picker = element(positions, point, guard), variable = nest.space.addVariable(size);
      nest.picked[variable] = picker;
      return Index::of(variable);
    });
  }

  int operand(Operation *op, unsigned number, const Indices &point, int guard = always) {
    return element(op->getOperand(number), indexOf(op->getOpOperand(number), point, guard), guard);
  }

  /// `guard` is the node that says where `index` is in range.
  int element(Value tensor, const Indices &index, int guard) {
    if (auto root = roots.find(tensor); root != roots.end())
      return root->second;
    std::tuple key(tensor.getAsOpaquePointer(), index, guard);
    if (auto found = known.find(key); found != known.end())
      return found->second;
    int node = compute(tensor, index, guard);
    return known[key] = node;
  }

  int compute(Value tensor, const Indices &index, int guard) {
    DType dtype = dtypeOf(tensor.getType());
    Operation *op = tensor.getDefiningOp();
    if (!op)
      return add({.kind = Kind::load,
                  .dtype = dtype,
                  .operands = guarded(guard),
                  .index = addressIn(tensor, index),
                  .buffer = bufferFor({tensor})});
    auto along = [&](Kind kind, Combiner combiner) {
      return add({.kind = kind, .dtype = dtype, .operands = {operand(op, 0, index)}, .combiner = combiner});
    };
    return TypeSwitch<Operation *, int>(op)
        .Case([&](ConstantOp splat) { return constant(splat.getValue().getSplatValue<TypedAttr>()); })
        .Case([&](IotaOp iota) { return add({.kind = Kind::position, .dtype = dtype, .index = index[iota.getDim()]}); })
        .Case([&](PadOp pad) { return padded(pad, index, guard); })
        .Case<View, GatherOp, CopyOp>([&](auto) { return operand(op, 0, index, guard); })
        .Case([&](ReduceOp reduce) { return along(Kind::reduce, reduce.getCombiner()); })
        .Case([&](ScanOp scan) { return along(Kind::scan, scan.getCombiner()); })
        .Case([&](ContractOp contract) {
          Indices point = index;
          auto summed = coordinates.begin() + kernel.getExtents().size();
          for (auto labels = labelsOf(contract); Label label : llvm::drop_begin(labels, index.size()))
            point.push_back(label.size == 1 ? Index() : *summed++);
          return nest.contraction = add({Kind::contract, dtype, {operand(op, 0, point), operand(op, 1, point)}});
        })
        .Default([&](Operation *) {
          Node node{.kind = Kind::pointwise, .dtype = dtype, .op = op};
          for (Value input : op->getOperands())
            node.operands.push_back(element(input, index, guard));
          return add(node);
        });
  }

  static SmallVector<int, 3> guarded(int guard) {
    return guard == always ? SmallVector<int, 3>() : SmallVector<int, 3>{guard};
  }

  int padded(PadOp pad, const Indices &index, int outerGuard) {
    Indices source = pad.operandIndex(nest.space, index);
    SmallVector<std::pair<Index, int64_t>> conditions;
    for (auto [dim, size] : llvm::enumerate(shapeOf(pad.getInput()))) {
      conditions.emplace_back(source[dim], size);
      conditions.emplace_back(index[dim] - pad.getStarts()[dim] - source[dim] * pad.getSteps()[dim], 1);
    }
    int guard = outerGuard;
    for (const auto &[position, bound] : conditions) {
      auto [least, greatest] = nest.space.range(position);
      if (greatest < 0 || least >= bound)
        return constant(pad.getFill());
      if (least < 0 || greatest >= bound)
        guard = add({.kind = Kind::within,
                     .dtype = DType::boolean,
                     .operands = guarded(guard),
                     .index = position,
                     .bound = bound});
    }
    int inside = element(pad.getInput(), source, guard);
    if (guard == outerGuard)
      return inside;
    return add({Kind::choice, pad.result().dtype(), {guard, inside, constant(pad.getFill())}});
  }

  void addRoot(Operation *root) {
    Indices point = pointOf(root, coordinates);
    bool spansInner = nest.axesOf(IndexSpace::linearize(point, iterationShape(root))) & inner && !isa<ReduceOp>(root);
    nest.sequential |= isa<ScanOp, ScatterOp>(root);
    if (auto write = dyn_cast<WriteOp>(root)) {
      Index address = layoutOf(symbols, write.getState()).address(nest.space, iterationShape(root), point);
      nest.stores.push_back({bufferFor({.state = write.getStateAttr()}), address, operand(root, 0, point), spansInner,
                             Combiner::replace, /*overwrites=*/true});
    } else if (auto check = dyn_cast<AssertOp>(root)) {
      auto number = [&](int64_t value) { return constant(Builder(root).getI64IntegerAttr(value)); };
      int failure = add({Kind::choice,
                         DType::int64,
                         {operand(root, 0, point), number(abi::noFailure),
                          number(checkNumber ? checkNumber(check.getMessage()) : 0)}});
      nest.stores.push_back({bufferFor({}), 0, failure, false, Combiner::min});
    } else if (isa<ScatterOp, InsertOp>(root)) {
      Value base = underInserts(root->getOperand(0));
      auto scatter = dyn_cast<ScatterOp>(root);
      nest.stores.push_back({bufferFor({base}), addressIn(base, indexOf(root->getOpOperand(0), point, always)),
                             operand(root, 1, point), spansInner, scatter ? scatter.getCombiner() : Combiner::replace});
    } else {
      int node = compute(root->getResult(0), point, always);
      roots[root->getResult(0)] = node;
      nest.nodes[node].root = nest.nodes[node].kind > Kind::load;
      for (OpOperand &use : root->getUses()) {
        if (!isa<YieldOp>(use.getOwner()))
          continue;
        OpResult result = kernel->getResult(use.getOperandNumber());
        nest.stores.push_back({bufferFor({result}), addressIn(result, resultIndex(root, point)), node, spansInner,
                               Combiner::replace, overwritesOperand(result)});
      }
    }
  }

  KernelOp kernel;
  SymbolTable &symbols;
  function_ref<int64_t(StringRef)> checkNumber;
  Nest nest;
  /// The index along each origin.
  Indices coordinates;
  AxisSet outer = 0, inner = 0;
  DenseMap<Value, int> roots;
  std::map<std::tuple<void *, Indices, int>, int> known;
};

std::vector<Origin> originsOf(KernelOp kernel) {
  std::vector<Origin> origins;
  for (auto [axis, extent] : llvm::enumerate(kernel.getExtents()))
    origins.push_back(
        {{extent, llvm::is_contained(kernel.getInner(), axis), LabelRole::batch, kernel.getVectorAxis() == axis},
         {extent}});
  for (auto contract : kernel.getOps<ContractOp>()) {
    Dims axes = attached<AxesAttr>(contract).getAxes();
    for (auto [dim, label] : llvm::enumerate(labelsOf(contract))) {
      if (label.size > 1 && dim < axes.size())
        origins[axes[dim]].axis.role = label.role;
      else if (label.size > 1)
        origins.push_back({{label.size, true, label.role}, {label.size}});
    }
  }
  return origins;
}

/// Every index that the nest computes: addresses, positions and the dividends within them.
Indices indicesOf(const Nest &nest) {
  Indices all;
  for (const Node &node : nest.nodes)
    all.push_back(node.index);
  for (const Nest::Store &store : nest.stores)
    all.push_back(store.address);
  DenseSet<int> seen;
  for (size_t next = 0; next < all.size(); ++next)
    for (auto [variable, factor] : std::vector<Index::Term>(all[next].terms()))
      if (nest.space[variable].divisor != 0 && seen.insert(variable).second)
        all.push_back(nest.space[variable].dividend);
  return all;
}

/// Cuts an axis where some quotient changes, so that the quotient becomes one of the pieces.
bool cutOneAxis(const Nest &nest, std::vector<Origin> &origins) {
  for (const Index &index : indicesOf(nest)) {
    for (auto [variable, unused] : index.terms()) {
      const IndexSpace::Variable &quotient = nest.space[variable];
      for (auto [axis, factor] : quotient.dividend.terms()) {
        int64_t period = quotient.divisor / std::abs(factor);
        if (axis >= nest.axes.size() || quotient.divisor % factor != 0 || period < 2 ||
            nest.axes[axis].extent <= period || nest.axes[axis].extent % period != 0)
          continue;
        Origin *origin = origins.data();
        for (; axis >= origin->pieces.size(); ++origin)
          axis -= origin->pieces.size();
        origin->pieces[axis] /= period;
        origin->pieces.insert(origin->pieces.begin() + axis + 1, period);
        return true;
      }
    }
  }
  return false;
}

/// Lets `fast` run over `slow` too, wherever every index allows it. `slow` then stays at zero.
void joinAxes(Nest &nest) {
  Indices indices = indicesOf(nest);
  auto join = [&](int slow, int fast) {
    Nest::Axis &outer = nest.axes[slow], &inner = nest.axes[fast];
    auto between = [&](int axis) { return nest.axes[axis].inner && nest.axes[axis].extent > 1; };
    bool reorders =
        nest.sequential && inner.inner && (slow >= fast || llvm::any_of(llvm::seq(slow + 1, fast), between));
    if (slow == fast || outer.extent == 1 || inner.extent == 1 || outer.inner != inner.inner ||
        outer.role != inner.role || reorders ||
        llvm::any_of(indices, [&](const Index &i) { return i.factorOf(slow) != i.factorOf(fast) * inner.extent; }))
      return false;
    inner.extent *= std::exchange(outer.extent, 1);
    inner.vectors |= std::exchange(outer.vectors, false);
    return true;
  };
  for (int fast : llvm::reverse(llvm::seq<int>(nest.axes.size())))
    while (llvm::any_of(llvm::seq<int>(nest.axes.size()), [&](int slow) { return join(slow, fast); })) {
    }
}

} // namespace

Nest buildNest(KernelOp kernel, SymbolTable &symbols, function_ref<int64_t(StringRef)> checkNumber) {
  std::vector<Origin> origins = originsOf(kernel);
  while (true) {
    Nest nest = NestBuilder(kernel, symbols, origins, checkNumber).run();
    if (!cutOneAxis(nest, origins)) {
      joinAxes(nest);
      return nest;
    }
  }
}

std::vector<FiberPass> passesOverFiber(const Nest &nest) {
  std::vector<FiberPass> passes;
  auto passFor = [&](int node) -> FiberPass & {
    passes.resize(std::max<size_t>(passes.size(), nest.nodes[node].stage + 1));
    return passes[nest.nodes[node].stage];
  };
  for (auto [number, node] : llvm::enumerate(nest.nodes)) {
    if (node.kind == Nest::Kind::reduce || node.kind == Nest::Kind::scan) {
      passFor(node.operands[0]).reductions.push_back(number);
      passFor(node.operands[0]).needs.push_back(node.operands[0]);
    }
  }
  auto stores = llvm::make_filter_range(nest.stores, [](const Nest::Store &store) { return store.inner; });
  for (const Nest::Store &store : stores)
    passFor(store.value);
  for (const Nest::Store &store : stores) {
    // The old value must last for every pass.
    FiberPass &pass = store.overwrites ? passes.back() : passFor(store.value);
    pass.stores.push_back(&store);
    if (llvm::none_of(pass.reductions, [&](int node) { return nest.nodes[node].kind == Nest::Kind::scan; }))
      pass.needs.push_back(store.value);
    llvm::append_range(pass.needs, nest.pickersOf(store.address));
  }
  return passes;
}

SmallVector<const Nest::Store *> storesAfterFiber(const Nest &nest) {
  return llvm::filter_to_vector(llvm::make_pointer_range(nest.stores), [](auto *store) { return !store->inner; });
}

} // namespace gradc
