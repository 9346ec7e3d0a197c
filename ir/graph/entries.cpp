#include "ir/graph/entries.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace gradc {

bool Preset::describes(EntryOp entry) const {
  return entry.getCaller() == caller && entry.getTraining() == training && entry.getLoss() == loss &&
         entry.getOptimizer() == optimizer;
}

void Preset::applyTo(EntryOp entry) const {
  entry.setName(name);
  entry.setCaller(caller);
  entry.setTraining(training);
  entry.setLoss(loss);
  entry.setOptimizer(optimizer);
}

EntryOp Preset::create(OpBuilder &builder, Location location, ArrayRef<StringRef> inputs,
                       ArrayRef<StringRef> outputs) const {
  auto entry = EntryOp::create(builder, location, TypeRange(), ValueRange(), ArrayRef<NamedAttribute>());
  entry.setInputsAttr(builder.getStrArrayAttr(inputs));
  entry.setOutputsAttr(builder.getStrArrayAttr(outputs));
  applyTo(entry);
  return entry;
}

SmallVector<EntryOp> Preset::allIn(ModuleOp graph) const {
  return llvm::filter_to_vector(graph.getOps<EntryOp>(), [&](EntryOp entry) { return describes(entry); });
}

EntryOp Preset::firstIn(ModuleOp graph) const {
  SmallVector<EntryOp> all = allIn(graph);
  return all.empty() ? nullptr : all.front();
}

Shape dimsOf(EntryOp entry) {
  if (std::optional<Dims> sizes = entry.getSizes())
    return Shape(*sizes);
  auto declared = entry->getParentOfType<ModuleOp>().getOps<DimOp>();
  return llvm::to_vector(llvm::map_range(declared, [](DimOp dim) -> int64_t { return dim.getSize(); }));
}

std::string uniqueName(EntryOp entry) {
  std::string name = entry.getName().str();
  for (int64_t size : entry.getSizes().value_or(Dims()))
    name += "." + llvm::itostr(size);
  return name;
}

SmallVector<Value> tensorsOf(EntryOp entry) {
  Block &body = *entry.getBody();
  return llvm::to_vector(llvm::concat<Value>(body.getArguments(), body.getTerminator()->getOperands()));
}

} // namespace gradc
