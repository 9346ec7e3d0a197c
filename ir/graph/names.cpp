#include "ir/graph/names.h"

using namespace mlir;

namespace gradc {

constexpr StringLiteral namesPrefix = "names.", orderAttribute = "names.all";

/// The op and the attribute that hold the names of `value`, as in "names.1" for result or argument 1.
static std::pair<Operation *, std::string> holderOf(Value value) {
  if (auto result = dyn_cast<OpResult>(value))
    return {result.getOwner(), (namesPrefix + Twine(result.getResultNumber())).str()};
  return {value.getParentBlock()->getParentOp(),
          (namesPrefix + Twine(cast<BlockArgument>(value).getArgNumber())).str()};
}

static std::vector<StringRef> namesAt(Operation *op, StringRef key) {
  std::vector<StringRef> names;
  if (auto list = op->getAttrOfType<ArrayAttr>(key); list && llvm::all_of(list, llvm::IsaPred<StringAttr>))
    llvm::append_range(names, list.getAsValueRange<StringAttr>());
  return names;
}

void addName(Value value, StringRef name) {
  auto [op, key] = holderOf(value);
  std::vector<StringRef> names = namesAt(op, key);
  names.push_back(name);
  op->setAttr(key, Builder(op).getStrArrayAttr(names));
}

std::vector<NamedValue> namedValues(EntryOp entry) {
  std::vector<NamedValue> all;
  auto add = [&](ValueRange values) {
    for (Value value : values)
      for (StringRef name : std::apply(namesAt, holderOf(value)))
        all.push_back({name, value});
  };
  add(entry.getBody()->getArguments());
  for (Operation &op : *entry.getBody())
    add(op.getResults());
  return all;
}

void setNamesInOrder(ModuleOp module, ArrayRef<StringRef> names) {
  module->setAttr(orderAttribute, Builder(module).getStrArrayAttr(names));
}

std::vector<StringRef> namesInOrder(ModuleOp module) { return namesAt(module, orderAttribute); }

void dropNames(ModuleOp module) {
  module.walk([](Operation *op) {
    for (NamedAttribute attribute : op->getRawDictionaryAttrs())
      if (attribute.getName().strref().starts_with(namesPrefix))
        op->removeDiscardableAttr(attribute.getName());
  });
}

bool isNodeResult(const NamedValue &named) {
  if (auto argument = dyn_cast<BlockArgument>(named.value)) {
    ArrayAttr inputs = cast<EntryOp>(argument.getOwner()->getParentOp()).getInputs();
    return cast<StringAttr>(inputs[argument.getArgNumber()]) != named.name;
  }
  auto read = named.value.getDefiningOp<ReadOp>();
  return !read || read.getState() != named.name;
}

} // namespace gradc
