#include "compiler/inspect/outline.h"

#include "ir/analysis/signature.h"
#include "ir/graph/names.h"
#include "ir/graph/origin.h"
#include "passes/instrument/values.h"

using namespace mlir;

namespace gradc {
namespace {

using Item = Outline::Item;

/// What one entry point tells of its named values.
std::vector<Item> itemsOf(EntryOp entry, SymbolTable &symbols) {
  SmallVector<Value> leaves;
  llvm::StringMap<DenseSet<Operation *>> parametersOfNodes;
  for (Operation &op : *entry.getBody()) {
    if (auto grad = dyn_cast<GradOp>(op))
      llvm::append_range(leaves, grad.getInputs());
    if (auto jacobian = dyn_cast<JacobianOp>(op))
      leaves.push_back(jacobian.getInput());
    StateOp state = isa<ReadOp>(op) ? symbols.lookup<StateOp>(cast<ReadOp>(op).getState()) : nullptr;
    if (!state || state.getRole() > Role::frozen)
      continue;
    if (state.getRole() == Role::parameter)
      leaves.push_back(op.getResult(0));
    for (Operation *user : op.getUsers())
      if (!isa<GradOp, JacobianOp>(user))
        parametersOfNodes[originOf(user->getLoc()).node].insert(state);
  }
  DenseSet<Value> requiring = requiringGradient(entry, leaves);

  std::vector<Item> items;
  DenseMap<Value, StringRef> firstNames;
  for (const NamedValue &named : namedValues(entry)) {
    auto [name, value] = named;
    Item &item = items.emplace_back(Item{name, cast<RankedTensorType>(value.getType())});
    Operation *op = value.getDefiningOp();
    item.requiresGrad = requiring.contains(value);
    item.isLeaf = !item.requiresGrad || !op ||
                  llvm::none_of(op->getOperands(), [&](Value operand) { return requiring.contains(operand); });
    if (auto [first, isFirst] = firstNames.try_emplace(value, name); !isFirst) {
      item.sameAs = first->second;
    } else if (isNodeResult(named)) {
      Origin origin = originOf(value.getLoc());
      item.kind = origin.op;
      item.node = origin.node;
      for (Operation *state : std::exchange(parametersOfNodes[origin.node], {}))
        item.parameters += cast<StateOp>(state).getType().getNumElements();
    }
  }
  return items;
}

} // namespace

std::string spell(Type tensor) {
  return llvm::formatv("{0}[{1}]", abi::nameOf(dtypeOf(tensor)),
                       llvm::iterator_range(cast<ShapedType>(tensor).getShape()));
}

Outline::Outline(ModuleOp graph) : name(nameOf(graph)) {
  SymbolTable symbols(graph);
  llvm::StringMap<Item> known;
  // Training knows more, as it has dropouts and gradients.
  for (const Preset &preset : {presets::gradients, presets::forward})
    for (EntryOp entry : preset.allIn(graph))
      for (const Item &item : itemsOf(entry, symbols))
        known.try_emplace(item.name, item);
  auto describe = [&](StringRef name, RankedTensorType type) {
    return known.try_emplace(name, Item{name, type}).first->second;
  };

  for (DimOp dim : graph.getOps<DimOp>())
    dims.emplace_back(dim.getName(), dim.getSize());
  DenseSet<StringRef> listed;
  for (InputOp input : graph.getOps<InputOp>()) {
    inputs.push_back(describe(input.getName(), input.getType()));
    listed.insert(input.getName());
  }
  for (StateOp op : visibleStates(graph)) {
    bool trained = op.getRole() == Role::parameter;
    state.push_back({.name = op.getSymName(),
                     .type = op.getType(),
                     .kind = stringifyRole(op.getRole()),
                     .parameters = op.getRole() <= Role::frozen ? op.getType().getNumElements() : 0,
                     .requiresGrad = trained || known.lookup(op.getSymName()).requiresGrad});
    trainedParameters += trained ? state.back().parameters : 0;
    listed.insert(op.getSymName());
  }
  for (StringRef each : namesInOrder(graph)) {
    if (!listed.insert(each).second)
      continue;
    if (known.contains(each))
      nodes.push_back(known.at(each));
    else
      unused.push_back(each);
  }

  listed.clear();
  for (const EntrySignature &entry : signaturesOf(graph))
    for (const NamedTensor &output : ArrayRef(entry.outputs).take_front(isInference(entry.op) ? SIZE_MAX : 1))
      if (listed.insert(output.name).second)
        outputs.push_back(describe(output.name, output.type));
}

} // namespace gradc
