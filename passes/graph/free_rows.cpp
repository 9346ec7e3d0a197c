// Lets inference take any number of samples, along the first dim for which that can be proved right. It expects a graph
// that has been through no stage, and needs `PassOptions::rebuild`.
#include "ir/analysis/guards.h"
#include "ir/graph/entries.h"
#include "passes/graph/row_independence.h"
#include "passes/passes.h"

using namespace mlir;

namespace gradc {
namespace {

SmallVector<EntryOp> forwardsOf(ModuleOp graph) { return presets::forward.allIn(graph); }

/// Tries to prove that one dim counts independent rows.
class Trial {
public:
  Trial(ModuleOp graph, const GraphBuilder &build, int64_t dim)
      : dims(llvm::to_vector(graph.getOps<DimOp>())), build(build), dim(dim) {}

  /// The axes of the rows in the tensors of `forward`. If there are none, `whyNot` has the reason.
  std::optional<Shape> run(EntryOp forward) {
    Shape sizes = dimsOf(forward);
    int64_t rows = sizes[dim];
    if (rows == 0)
      return std::nullopt;
    // At one row an axis folds away, so the graph is not built as at any other number.
    int64_t fewRows = std::max<int64_t>(rows, 2), plenty = manyRows(forward, rows);
    RowProof proof;
    try {
      const Probe &few = probeAt(withRows(sizes, fewRows)), &many = probeAt(withRows(sizes, plenty));
      OwningOpRef<ModuleOp> own = rows > 1 ? lowered(forward) : nullptr;
      EntryOp small = forwardsOf(own ? *own : *few.graph)[0];
      proof = proveRowsIndependent(small, fewRows, forwardsOf(*many.graph)[0], plenty);
      proof.holds = proof.holds && (rows > 1 || isOneRowOf(forward, small, proof.axes));
      if (LocationAttr node = findBrokenGuard(few.guards, fewRows, many.guards, plenty); node && proof.holds)
        proof = {.obstacle = node};
    } catch (const UserError &) {
      whyNot = "forward takes no other number of rows, as the graph does not hold at every size";
      return std::nullopt;
    }
    auto inputs = ArrayRef(proof.axes).take_front(forward.getInputs().size());
    if (proof.holds)
      return llvm::any_of(inputs, [](int64_t axis) { return axis >= 0; }) ? std::optional(proof.axes) : std::nullopt;
    auto node = proof.obstacle ? Location(proof.obstacle)->findInstanceOf<NameLoc>() : nullptr;
    whyNot = "forward takes no other number of rows, as they are not known to be independent";
    if (node)
      whyNot += " in node '" + node.getName().str() + "'";
    return std::nullopt;
  }

  std::string whyNot;

private:
  /// The graph at other sizes, lowered.
  struct Probe {
    OwningOpRef<ModuleOp> graph;
    GuardRecorder::Guards guards;
  };

  Shape withRows(Shape sizes, int64_t rows) const {
    sizes[dim] = rows;
    return sizes;
  }

  /// Too many for a front end to fold what has rows, as far as the limit on a tensor's size allows.
  static int64_t manyRows(EntryOp forward, int64_t rows) {
    constexpr int64_t plenty = 65537;
    int64_t largestRow = 1;
    forward.walk([&](Operation *op) {
      for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
        largestRow = std::max(largestRow, product(shapeOf(value)) / rows);
    });
    return std::max(std::min(plenty, maxElements / 16 / largestRow), rows + 2);
  }

  static bool isOneRowOf(EntryOp one, EntryOp two, Dims axes) {
    if (one.getInputs() != two.getInputs() || one.getOutputs() != two.getOutputs())
      return false;
    for (auto [small, large, axis] : llvm::zip_equal(tensorsOf(one), tensorsOf(two), axes)) {
      Shape shape(shapeOf(large));
      if (axis >= 0)
        shape[axis] /= 2;
      if (Dims(shape) != shapeOf(small))
        return false;
    }
    return true;
  }

  /// A module with a copy of `forward` alone.
  static OwningOpRef<ModuleOp> lowered(EntryOp forward) {
    OwningOpRef<ModuleOp> module = ModuleOp::create(forward.getLoc());
    for (Operation &op : *forward->getBlock())
      if (isa<StateOp>(op) || &op == forward)
        module->push_back(op.clone());
    differentiate(*module, {});
    decompose(*module, {});
    return module;
  }

  const Probe &probeAt(const Shape &sizes) {
    if (auto found = probes.find(sizes); found != probes.end())
      return found->second;
    std::map<std::string, int64_t> named;
    for (auto [declared, size] : llvm::zip_equal(dims, sizes))
      named[declared.getName().str()] = size;
    Probe probe;
    OwningOpRef<ModuleOp> graph = [&] {
      GuardRecorder recorder(probe.guards);
      return build(named);
    }();
    if (forwardsOf(*graph).empty())
      throw UserError("the graph has no outputs");
    probe.graph = lowered(forwardsOf(*graph)[0]);
    return probes[sizes] = std::move(probe);
  }

  SmallVector<DimOp> dims;
  const GraphBuilder &build;
  int64_t dim;
  std::map<Shape, Probe> probes;
};

/// The dims that may count rows of an input, by the first axis that they may stand for. A size only suggests this.
Shape candidatesOf(EntryOp forward) {
  SetVector<int64_t> candidates;
  Shape sizes = dimsOf(forward);
  for (size_t axis = 0; axis < abi::maxRank; ++axis)
    for (Value input : forward.getBody()->getArguments())
      for (auto [dim, size] : llvm::enumerate(sizes))
        if (axis < shapeOf(input).size() && shapeOf(input)[axis] == size)
          candidates.insert(dim);
  return Shape(candidates.getArrayRef());
}

} // namespace

void freeRows(ModuleOp graph, const PassOptions &options) {
  const GraphBuilder &build = options.rebuild;
  SmallVector<EntryOp> forwards = forwardsOf(graph);
  if (!build || options.casadi || forwards.empty() || graph.getOps<DimOp>().empty())
    return;
  if (auto writes = forwards[0].getOps<WriteOp>(); !writes.empty()) {
    std::string state = (*writes.begin()).getState().str();
    forwards[0].setWhyFixed(
        StringRef("forward takes no other number of rows, as each call changes state '" + state + "'"));
    return;
  }
  std::string whyNot;
  for (int64_t dim : candidatesOf(forwards[0])) {
    Trial trial(graph, build, dim);
    std::optional<Shape> axes = trial.run(forwards[0]);
    if (axes && llvm::all_of(llvm::drop_begin(forwards), [&](EntryOp other) { return trial.run(other) == axes; })) {
      axes->insert(axes->begin(), dim);
      for (EntryOp forward : forwards)
        forward.setRows(Dims(*axes));
      return;
    }
    whyNot = whyNot.empty() ? trial.whyNot : whyNot;
  }
  if (!whyNot.empty())
    forwards[0].setWhyFixed(StringRef(whyNot));
}

} // namespace gradc
