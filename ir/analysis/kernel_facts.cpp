#include "ir/analysis/kernel_facts.h"

#include "ir/analysis/access.h"
#include "ir/kernel/storage.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;

namespace gradc {
namespace {

int64_t elementsOf(Value value) { return product(shapeOf(value)); }
double bytesOf(Value value, int64_t elements) { return 1.0 * elements * abi::sizeOf(dtypeOf(value.getType())); }
bool updatesInPlace(Operation *op) { return isa_and_present<InsertOp, ScatterOp>(op); }

int64_t summedLength(ContractOp contract) {
  int64_t length = 1;
  for (const Label &label : labelsOf(contract))
    length *= label.role == LabelRole::summed ? label.size : 1;
  return length;
}

double flopsOf(Operation *op) {
  if (op->getNumResults() != 1 || !isFloat(dtypeOf(op->getResult(0).getType())) || isa<CastOp, SelectOp>(op))
    return 0;
  if (auto contract = dyn_cast<ContractOp>(op))
    return 2.0 * elementsOf(contract) * summedLength(contract);
  return op->hasTrait<Pointwise>() || isa<ReduceOp, ScanOp, ScatterOp>(op) ? product(iterationShape(op)) : 0;
}

/// Slices, lookups and updates in place leave the rest of a tensor alone.
int64_t elementsRead(Value value) {
  int64_t count = 0;
  for (OpOperand &use : value.getUses()) {
    Operation *op = use.getOwner();
    if (use.getOperandNumber() == 0 && isa<View, GatherOp>(op))
      count += elementsRead(op->getResult(0));
    else if (use.getOperandNumber() == 0 && updatesInPlace(op))
      count += isa<ScatterOp>(op) ? product(iterationShape(op)) : 0;
    else
      return elementsOf(value);
  }
  return std::min(count, elementsOf(value));
}

double bytesMoved(Operation *kernel) {
  Block &body = kernel->getRegion(0).front();
  double bytes = 0;
  for (auto [outside, inside] : llvm::zip_equal(kernel->getOperands(), body.getArguments()))
    bytes += bytesOf(inside, isa<LoopOp>(kernel) ? elementsOf(outside) : elementsRead(inside));
  for (auto [outside, inside] : llvm::zip_equal(kernel->getResults(), body.getTerminator()->getOperands()))
    bytes += bytesOf(inside, updatesInPlace(inside.getDefiningOp()) ? product(iterationShape(inside.getDefiningOp()))
                                                                    : elementsOf(outside));
  for (auto write : body.getOps<WriteOp>())
    bytes += bytesOf(write.getValue(), elementsOf(write.getValue()));
  return bytes;
}

std::string workOf(Operation *op) {
  if (auto loop = dyn_cast<LoopOp>(op))
    return llvm::formatv("tiles {0}", loop.getCount());
  auto kernel = cast<KernelOp>(op);
  Shape outer, inner;
  for (auto [axis, extent] : llvm::enumerate(kernel.getExtents()))
    (llvm::is_contained(kernel.getInner(), axis) ? inner : outer).push_back(extent);
  StringRef kind = "map";
  for (Operation &root : *kernel.getBody()) {
    if (isa<ContractOp, ReduceOp, ScanOp, ScatterOp>(root))
      kind = root.getName().stripDialect();
    if (auto contract = dyn_cast<ContractOp>(root))
      inner = {summedLength(contract)};
  }
  auto spell = [](Dims sizes) {
    return sizes.empty() ? "1" : llvm::formatv("{0:$[x]}", llvm::iterator_range(sizes)).str();
  };
  return kind.str() + " " + spell(outer) + (inner.empty() ? "" : " over " + spell(inner));
}

/// The product of the counts of the loops around `op`, up to `top`. A predicated one is for rare cases.
int64_t runsWithin(Operation *op, Operation *top) {
  int64_t runs = 1;
  for (; op != top; op = op->getParentOp())
    if (auto loop = dyn_cast<LoopOp>(op->getParentOp()))
      runs *= loop.getPredicated() ? 0 : loop.getCount();
  return runs;
}

} // namespace

KernelFacts::KernelFacts(Operation *kernel)
    : kernel(kernel), runs(runsWithin(kernel, kernel->getParentOfType<EntryOp>())), bytes(bytesMoved(kernel)) {
  work = (runs == 1 ? "" : std::to_string(runs) + " * ") + workOf(kernel);
  double wideFlops = 0;
  bool updates = false;
  auto &updated = names[static_cast<int>(Phase::update)];
  for (Operation *op : workingOps()) {
    if (double count = flopsOf(op) * runsWithin(op, kernel); count > 0) {
      flops += count;
      wideFlops += dtypeOf(op->getResult(0).getType()) == DType::float64 ? count : 0;
    }
    Origin origin = originOf(op->getLoc());
    updates |= origin.phase == Phase::update;
    if (origin.phase != Phase::update && !origin.node.empty())
      names[static_cast<int>(origin.phase)].insert(origin.node);
    else if (auto write = dyn_cast<WriteOp>(op);
             write && origin.phase == Phase::update && !write.getState().starts_with("optimizer."))
      updated.insert(write.getState());
  }
  if (updates && updated.empty())
    updated.insert("optimizer");
  inFloat64 = wideFlops > flops / 2;
}

std::vector<Operation *> KernelFacts::workingOps() const {
  std::vector<Operation *> ops;
  kernel->walk([&](Operation *op) {
    if (op->getNumRegions() == 0 && (isRoot(op) || isa<PadOp>(op) || !isa<View, ConstantOp, YieldOp>(op)))
      ops.push_back(op);
  });
  return ops;
}

std::string KernelFacts::label() const {
  constexpr size_t mostNames = 6;
  SmallVector<std::string> parts;
  for (auto [phase, some] : llvm::enumerate(names))
    if (!some.empty())
      parts.push_back((phase == 0 ? "" : phaseNames[phase] + std::string(" ")) +
                      llvm::join(some.getArrayRef().take_front(mostNames), ", ") +
                      (some.size() > mostNames ? " and " + std::to_string(some.size() - mostNames) + " more" : ""));
  return llvm::join(parts, "; ");
}

llvm::json::Object KernelFacts::toJson() const {
  llvm::json::Object json{
      {"label", validUtf8(label())}, {"work", work}, {"runs", runs}, {"flops", flops}, {"bytes", bytes},
      {"float64", inFloat64}};
  for (auto [phase, some] : llvm::zip_equal(phaseNames, names))
    json[phase] = jsonOf(some.getArrayRef());
  json["number"] = attached<NumberAttr>(kernel).getNumber();
  json["tasks"] = tasksOf(kernel);
  if (auto nest = dyn_cast<KernelOp>(kernel); nest && nest.getSchedule())
    json["schedule"] = llvm::to_string(nest.getScheduleAttr());
  if (!function.empty())
    json["function"] = function;
  return json;
}

} // namespace gradc
