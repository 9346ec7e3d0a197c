// Moves all computing into kernel.nest ops, in the order in which they will run. It expects decomposed graphs.
// Afterwards every value between kernels is in memory, and each that a block yields has memory of its own.
#include "ir/analysis/access.h"
#include "passes/fusion/clusters.h"
#include "passes/fusion/roots.h"
#include "passes/passes.h"

using namespace mlir;

namespace gradc {

using Roots = llvm::MapVector<Operation *, int64_t>;

/// The kernel is named after its most telling op.
static Location locationOf(const Cluster &cluster) {
  auto heavy = llvm::find_if(cluster.members,
                             [](const Cluster::Member &member) { return isa<ContractOp, ReduceOp>(member.root); });
  return (heavy == cluster.members.end() ? cluster.members.front() : *heavy).root->getLoc();
}

/// `inputs` are the operands of `kernel`, as they were before fusion.
static void explain(Operation *kernel, const Cluster &cluster, ValueRange inputs) {
  auto why = [&](Value input) -> StringRef {
    auto found = cluster.apart.find(input.getDefiningOp());
    return found == cluster.apart.end() ? "" : found->second;
  };
  attach<UnfusedAttr>(kernel, Builder(kernel).getStrArrayAttr(llvm::map_to_vector(inputs, why)));
}

/// `results` maps each root to the result of its kernel.
static void outline(OpBuilder &builder, const Cluster &cluster, const Roots &roots,
                    const DenseMap<Operation *, int> &positions, IRMapping &results, const PassOptions &options) {
  SetVector<Operation *> found;
  SetVector<Value> inputs;
  SmallVector<Value> outputs;
  for (const Cluster::Member &member : cluster.members) {
    found.insert(member.root);
    if (member.escapes)
      outputs.push_back(member.root->getResult(0));
  }
  for (size_t next = 0; next < found.size(); ++next) {
    for (Value operand : found[next]->getOperands()) {
      Operation *producer = operand.getDefiningOp();
      if (!isGiven(operand) && !roots.contains(producer))
        found.insert(producer);
      else if (!found.contains(producer))
        inputs.insert(operand);
    }
  }
  SmallVector<Operation *, 0> ops = found.takeVector();
  llvm::sort(ops, [&](Operation *a, Operation *b) { return positions.at(a) < positions.at(b); });

  auto operands = llvm::map_to_vector(inputs, [&](Value input) { return results.lookupOrDefault(input); });
  auto kernel = KernelOp::create(builder, locationOf(cluster), ValueRange(outputs).getTypes(), operands,
                                 cluster.extents, cluster.inner, nullptr, nullptr);
  results.map(outputs, kernel.getResults());
  if (options.explainsFusion)
    explain(kernel, cluster, inputs.getArrayRef());

  OpBuilder::InsertionGuard guard(builder);
  Block *body = builder.createBlock(&kernel.getRegion());
  IRMapping copies;
  for (Value input : inputs)
    copies.map(input, body->addArgument(input.getType(), input.getLoc()));
  for (Operation *op : ops)
    builder.clone(*op, copies);
  for (const Cluster::Member &member : cluster.members)
    attach<AxesAttr>(copies.lookup(member.root), member.axes);
  YieldOp::create(builder, kernel.getLoc(), llvm::map_to_vector(outputs, [&](Value v) { return copies.lookup(v); }));
}

static void fuseBlock(Block &block, const PassOptions &options) {
  Roots roots = chooseRoots(block, options);
  DenseMap<Operation *, int> positions;
  SmallVector<Operation *> originals;
  for (Operation &op : block.without_terminator()) {
    positions[&op] = originals.size();
    originals.push_back(&op);
  }

  Operation *yield = block.getTerminator();
  OpBuilder builder(yield);
  IRMapping results;
  for (const Cluster &cluster : formClusters(roots, options)) {
    if (Operation *root = cluster.members[0].root; root->getNumRegions() > 0) {
      Operation *loop = builder.clone(*root, results);
      if (options.explainsFusion)
        explain(loop, cluster, root->getOperands());
      fuseBlock(loop->getRegion(0).front(), options);
    } else {
      outline(builder, cluster, roots, positions, results, options);
    }
  }
  for (OpOperand &use : yield->getOpOperands())
    use.set(results.lookupOrDefault(use.get()));
  for (Operation *op : llvm::reverse(originals))
    if (op->use_empty())
      op->erase();
}

void formKernels(ModuleOp module, const PassOptions &options) {
  eraseDeadOps(module);
  for (auto entry : module.getOps<EntryOp>()) {
    fuseBlock(*entry.getBody(), options);
    numberKernels(entry);
  }
}

} // namespace gradc
