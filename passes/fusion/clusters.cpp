// Two roots can share a nest when one reads the other at the very point at which that is computed, or reads a fiber's
// reduction from within the same fiber. Every member of a cluster runs over all its axes, or over all but the inner
// ones.
#include "passes/fusion/clusters.h"

#include "codegen/target/costs.h"
#include "ir/analysis/access.h"
#include "passes/fusion/roots.h"
#include "passes/fusion/run_order.h"

using namespace mlir;

namespace gradc {
namespace {

/// Keeps the time that LLVM takes linear in the graph.
constexpr int64_t largestKernel = 256;

/// For each dimension of a tensor, the dimension that some root iterates it with, or -1 if its size is 1.
using Alignment = std::optional<Shape>;

/// A root's way through a tensor that it reads or gives.
struct Touch {
  int root;
  Alignment dims;
};

/// `first` runs before `second`, or else both at the same element of one tensor.
struct Link {
  Touch first, second;
};

struct Group {
  std::vector<int> roots, links;
  Shape extents, inner;
  int64_t ops = 0;
  bool contracts = false;
  /// It goes along its inner axes in a way that nothing else can join.
  bool alone = false;
};

/// Whether `op` inserts into `base`, which is only the insert of a piece of the same shape. Pieces never overlap, so
/// one nest can write both.
bool insertsBeside(Operation *op, Value base) {
  auto earlier = base.getDefiningOp<InsertOp>();
  return earlier && isa<InsertOp>(op) && op->getOperand(0) == base && base.hasOneUse() &&
         iterationShape(op) == iterationShape(earlier);
}

class Clusterer {
public:
  explicit Clusterer(const llvm::MapVector<Operation *, int64_t> &chosen) : order(chosen.size()) {
    // Writes go last, where no link has to point back.
    auto sorted = llvm::to_vector(chosen);
    std::ranges::stable_partition(sorted, [](auto root) { return !isa<WriteOp>(root.first); });
    for (auto [op, cost] : sorted)
      addRoot(op, cost);
    for (int root : llvm::seq<int>(roots.size()))
      linkReads(root);
    linkWrites();
  }

  void mergeAll() {
    tried = true;
    // An epilogue saves the most, and any other merge could close the way to one.
    for (const Link &link : links)
      if (groupOf(link.first).contracts)
        merge(link);
    // So do large tensors, against small ones.
    std::vector<Link> bySize = links;
    llvm::stable_sort(bySize, [&](const Link &a, const Link &b) { return points(a) > points(b); });
    for (bool changed = true; changed;) {
      changed = false;
      for (const Link &link : bySize)
        changed |= !groupOf(link.first).contracts && !groupOf(link.second).contracts && merge(link);
      if (!changed)
        changed = mergeSiblings();
    }
  }

  /// On a CPU an update, the gradient that only it needs, and any tiny kernel run as soon as they can: their
  /// operands are still in cache, and are freed. A GPU runs them at the end, in one launch.
  std::vector<Cluster> clusters(const TargetModel &target) {
    std::vector<int> live;
    for (auto [number, group] : llvm::enumerate(groups))
      if (!group.roots.empty())
        live.push_back(number);
    auto rank = [&](int group) {
      bool tiny = !groups[group].alone && !groups[group].contracts &&
                  product(groups[group].extents) <= CpuCosts{target}.tinyKernel;
      return target.gpu ? order.isEnd(group) : !order.leadsOnlyToEnds(group) && !tiny;
    };
    std::vector<Cluster> result;
    for (int number : order.schedule(live, rank)) {
      Cluster &cluster = result.emplace_back(Cluster{{}, groups[number].extents, groups[number].inner});
      for (int root : groups[number].roots)
        cluster.members.push_back({roots[root].op, roots[root].axes, escapes(root)});
      for (int link : groups[number].links)
        if (&groupOf(links[link].second) == &groups[number])
          cluster.apart.try_emplace(roots[links[link].first.root].op, whyApart(links[link]));
    }
    return result;
  }

private:
  struct Root {
    Operation *op;
    int group;
    Shape axes;
  };

  Group &groupOf(const Touch &touch) { return groups[roots[touch.root].group]; }

  int64_t points(const Link &link) {
    return std::min(product(groupOf(link.first).extents), product(groupOf(link.second).extents));
  }

  const char *whyApart(const Link &link) const {
    if (const char *why = refusals.lookup({link.first.root, link.second.root}))
      return why;
    // Only what `mergeAll` passes over has no refusal.
    if (!tried)
      return "fusion is off";
    return isa<ContractOp>(roots[link.second.root].op)
               ? "a contraction reads each element many times, so its operands must be in memory"
               : "a contraction's kernel takes only ops that follow on from the contraction";
  }

  bool escapes(int root) const {
    Operation *op = roots[root].op;
    if (op->getNumResults() != 1)
      return false;
    auto elsewhere = [&](const Touch &reader) { return roots[reader.root].group != roots[root].group; };
    return llvm::any_of(op->getUsers(), llvm::IsaPred<YieldOp>) ||
           llvm::any_of(readers.lookup(op->getResult(0)), elsewhere);
  }

  void addRoot(Operation *op, int64_t cost) {
    int number = numbers[op] = roots.size();
    Root &root = roots.emplace_back(Root{op, number});
    Group &group = groups.emplace_back(Group{.roots = {number}, .ops = cost});
    group.contracts = isa<ContractOp>(op);
    group.alone = isa<ScanOp, ScatterOp>(op) || attached<RematerializedAttr>(op) || op->getNumRegions() > 0;
    if (op->getNumRegions() > 0)
      return;
    Shape inner = innerDims(op);
    for (auto [dim, size] : llvm::enumerate(iterationShape(op))) {
      root.axes.push_back(size == 1 ? -1 : static_cast<int64_t>(group.extents.size()));
      if (size == 1)
        continue;
      if (llvm::is_contained(inner, dim))
        group.inner.push_back(group.extents.size());
      group.extents.push_back(size);
    }
  }

  /// The dimensions of `point` that `index` is made of, if it takes each whole and once.
  static Alignment align(const Indices &index, Dims shape, const Indices &point, Dims iterated) {
    Shape dims;
    for (auto [coordinate, size] : llvm::zip_equal(index, shape)) {
      int64_t dim = llvm::find(point, coordinate) - point.begin();
      if (size != 1 && (dim == point.size() || iterated[dim] != size || llvm::is_contained(dims, dim)))
        return std::nullopt;
      dims.push_back(size == 1 ? -1 : dim);
    }
    return dims;
  }

  /// The way of `root` through its result, or through the state that it writes.
  Touch giving(int root) const {
    Operation *op = roots[root].op;
    if ((groups[root].alone && !isa<ScanOp>(op)) || isa<InsertOp>(op))
      return {root};
    Indices point = IndexSpace().iterate(iterationShape(op));
    Dims shape = shapeOf(op->getNumResults() > 0 ? op->getResult(0) : op->getOperand(0));
    return {root, align(resultIndex(op, point), shape, point, iterationShape(op))};
  }

  void link(const Touch &first, const Touch &second) {
    groups[first.root].links.push_back(links.size());
    groups[second.root].links.push_back(links.size());
    links.push_back({first, second});
    order.addEdge(first.root, second.root);
  }

  void linkReads(int root) {
    Operation *op = roots[root].op;
    auto read = [&](Value tensor, const Alignment &dims) {
      readers[tensor].push_back({root, dims});
      if (auto producer = numbers.find(tensor.getDefiningOp()); producer != numbers.end())
        link(giving(producer->second), {root, dims});
    };
    if (op->getNumRegions() > 0) {
      for (Value operand : op->getOperands())
        read(operand, std::nullopt);
      return;
    }
    IndexSpace space;
    Indices point = space.iterate(iterationShape(op));
    auto inMemory = [&](Value value) { return isGiven(value) || numbers.contains(value.getDefiningOp()); };
    for (const Access &access : accessesOf(space, op, point, inMemory)) {
      if (insertsBeside(op, access.tensor)) {
        Alignment piece = align(point, iterationShape(op), point, iterationShape(op));
        readers[access.tensor].push_back({root});
        link({numbers.at(access.tensor.getDefiningOp()), piece}, {root, piece});
      } else {
        read(access.tensor, access.needsMemory
                                ? std::nullopt
                                : align(access.index, shapeOf(access.tensor), point, iterationShape(op)));
      }
    }
  }

  void linkWrites() {
    DenseMap<Attribute, int> writes;
    std::vector<int> asserts;
    for (auto [number, root] : llvm::enumerate(roots)) {
      if (holdsAssert(root.op))
        asserts.push_back(number);
      if (auto write = dyn_cast<WriteOp>(root.op)) {
        writes[write.getStateAttr()] = number;
        for (int check : asserts)
          link({check}, {static_cast<int>(number)});
      }
    }
    for (const auto &[tensor, touches] : readers)
      if (auto read = tensor.getDefiningOp<ReadOp>(); read && writes.contains(read.getStateAttr()))
        for (const Touch &reader : touches)
          link(reader, giving(writes[read.getStateAttr()]));
  }

  /// Merges the readers of one tensor, so that it is loaded once, and kernels that are too small to stand alone.
  bool mergeSiblings() {
    constexpr size_t tries = 4;
    bool changed = false;
    auto mergeAmong = [&](ArrayRef<Touch> touches) {
      for (size_t next = 1; next < touches.size(); ++next)
        for (const Touch &earlier : touches.take_front(next).take_back(tries))
          changed |= merge({earlier, touches[next]});
    };
    for (const auto &[tensor, touches] : readers)
      mergeAmong(llvm::filter_to_vector(touches, [&, size = product(shapeOf(tensor))](const Touch &touch) {
        return touch.dims && !groupOf(touch).contracts && product(groupOf(touch).extents) == size;
      }));
    std::vector<Touch> scalars;
    for (const Group &group : groups)
      if (!group.roots.empty() && group.extents.empty())
        scalars.push_back({group.roots[0], Shape()});
    mergeAmong(scalars);
    // What a loop only copies for its gradient would have a kernel to itself at every step.
    llvm::MapVector<Type, std::vector<Touch>> copies;
    for (auto [number, root] : llvm::enumerate(roots))
      if (isa<CopyOp>(root.op) && isa<LoopOp>(root.op->getParentOp()) && !groups[root.group].contracts)
        copies[root.op->getResult(0).getType()].push_back(giving(number));
    for (const auto &[type, touches] : copies)
      mergeAmong(touches);
    return changed;
  }

  /// The axis of the group `kept` that each axis of `gone` would become, if the two can be one nest.
  std::optional<Shape> matchAxes(int kept, int gone, const Link &reason) const {
    const Group &whole = groups[kept], &part = groups[gone];
    Shape match(part.extents.size(), -1);
    auto agrees = [&](const Link &link) {
      bool firstKept = roots[link.first.root].group == kept;
      const Touch &ours = firstKept ? link.first : link.second, &theirs = firstKept ? link.second : link.first;
      if (roots[ours.root].group != kept || roots[theirs.root].group != gone)
        return true;
      if (!ours.dims || !theirs.dims)
        return false;
      for (auto [ourDim, theirDim] : llvm::zip_equal(*ours.dims, *theirs.dims)) {
        if (ourDim < 0)
          continue;
        int64_t axis = roots[ours.root].axes[ourDim], &matched = match[roots[theirs.root].axes[theirDim]];
        if (matched != axis && (matched >= 0 || llvm::is_contained(match, axis)))
          return false;
        matched = axis;
      }
      return true;
    };
    const std::vector<int> &shorter = whole.links.size() < part.links.size() ? whole.links : part.links;
    if (!agrees(reason) || !llvm::all_of(shorter, [&](int number) { return agrees(links[number]); }))
      return std::nullopt;

    // Two passes over a fiber may be linked only through its reduction. They go along the fiber together.
    for (auto [axis, matched] : llvm::enumerate(match)) {
      for (int64_t free = 0; matched < 0 && free < whole.extents.size(); ++free)
        if (!llvm::is_contained(match, free) && whole.extents[free] == part.extents[axis] &&
            (llvm::is_contained(whole.inner, free) || llvm::is_contained(part.inner, axis)))
          matched = free;
      if (matched < 0)
        return std::nullopt;
    }
    auto isInner = [&](int64_t axis) { return llvm::is_contained(whole.inner, axis); };
    if (match.size() < whole.extents.size()) {
      bool spansOuter = match.size() + whole.inner.size() == whole.extents.size() && llvm::none_of(match, isInner);
      return spansOuter && part.inner.empty() && !part.contracts ? std::optional(match) : std::nullopt;
    }
    bool sameInner = part.inner.size() == whole.inner.size() &&
                     llvm::all_of(part.inner, [&](int64_t axis) { return isInner(match[axis]); });
    return sameInner || whole.inner.empty() || part.inner.empty() ? std::optional(match) : std::nullopt;
  }

  /// A scan adds in float64, which need not reach memory.
  bool roundsScan(const Link &link) {
    auto cast = dyn_cast<CastOp>(roots[link.second.root].op);
    auto scan = cast ? cast.getInput().getDefiningOp<ScanOp>() : nullptr;
    return scan == roots[link.first.root].op && groupOf(link.second).roots.size() == 1;
  }

  bool merge(const Link &reason) {
    int kept = roots[reason.first.root].group, gone = roots[reason.second.root].group;
    if (groups[kept].extents.size() < groups[gone].extents.size())
      std::swap(kept, gone);
    Group &whole = groups[kept], &part = groups[gone];
    if (kept == gone)
      return false;
    auto refuse = [&](const char *why) {
      refusals[{reason.first.root, reason.second.root}] = why;
      return false;
    };
    if ((whole.alone || part.alone) && !roundsScan(reason))
      return refuse("a scan, a scatter, a loop, or a value that is rematerialised to save memory, runs alone");
    if (whole.contracts && part.contracts)
      return refuse("a kernel holds only one contraction");
    if ((whole.contracts || part.contracts) && !(whole.inner.empty() && part.inner.empty()))
      return refuse("a contraction and a reduction cannot share a kernel");
    if (whole.ops + part.ops > largestKernel)
      return refuse("the kernel would have too many ops");
    std::optional<Shape> match = matchAxes(kept, gone, reason);
    if (!match)
      return refuse(reason.first.dims && reason.second.dims
                        ? "their loops do not line up: they run over, or reduce along, different axes"
                        : "the tensor is not read where it is computed, but through a window, padding, a slice, a "
                          "reshape, a concatenation or a lookup");
    if (!order.merge(kept, gone))
      return refuse("a third kernel must run between them");

    for (int root : part.roots) {
      roots[root].group = kept;
      for (int64_t &axis : roots[root].axes)
        axis = axis < 0 ? axis : (*match)[axis];
    }
    if (whole.inner.empty())
      for (int64_t axis : part.inner)
        whole.inner.push_back((*match)[axis]);
    llvm::sort(whole.inner);
    llvm::append_range(whole.roots, part.roots);
    llvm::append_range(whole.links, part.links);
    llvm::erase_if(whole.links, [&](int link) { return &groupOf(links[link].first) == &groupOf(links[link].second); });
    whole.ops += part.ops;
    whole.contracts |= part.contracts;
    part = {};
    return true;
  }

  std::vector<Root> roots;
  DenseMap<Operation *, int> numbers;
  std::vector<Group> groups;
  std::vector<Link> links;
  llvm::MapVector<Value, SmallVector<Touch, 2>> readers;
  RunOrder order;
  bool tried = false;
  /// Why `merge` last said no to a pair of roots.
  DenseMap<std::pair<int, int>, const char *> refusals;
};

} // namespace

std::vector<Cluster> formClusters(const llvm::MapVector<Operation *, int64_t> &roots, const PassOptions &options) {
  Clusterer clusterer(roots);
  if (options.optimize)
    clusterer.mergeAll();
  return clusterer.clusters(options.target);
}

} // namespace gradc
