#include "passes/fusion/run_order.h"

#include "llvm/ADT/STLExtras.h"

#include <set>

namespace gradc {

/// Keeps the time that fusion takes linear in the graph. Kernels so far apart would seldom gain from being one.
constexpr size_t widestSearch = 1024;

RunOrder::RunOrder(int size) {
  for (int node = 0; node < size; ++node)
    nodes.push_back({node});
}

void RunOrder::addEdge(int from, int to) {
  nodes[from].after.insert(to);
  nodes[to].before.insert(from);
}

std::optional<std::vector<int>> RunOrder::between(int start, int end, Neighbours Node::*direction) const {
  int low = std::min(position(start), position(end)), high = std::max(position(start), position(end));
  llvm::SetVector<int, std::vector<int>> found;
  found.insert(start);
  for (size_t next = 0; next < found.size(); ++next) {
    for (int node : nodes[found[next]].*direction) {
      if ((node == end && next > 0) || found.size() > widestSearch)
        return std::nullopt;
      if (low < position(node) && position(node) < high)
        found.insert(node);
    }
  }
  std::vector<int> sorted(found.begin() + 1, found.end());
  llvm::sort(sorted, [&](int a, int b) { return position(a) < position(b); });
  return sorted;
}

// Pearce and Kelly's method: only the nodes that must move do, among the positions that they already hold.
bool RunOrder::merge(int kept, int gone) {
  int first = position(kept) < position(gone) ? kept : gone, last = first == kept ? gone : kept;
  std::optional<std::vector<int>> later = between(first, last, &Node::after);
  std::optional<std::vector<int>> earlier = later ? between(last, first, &Node::before) : std::nullopt;
  if (!earlier)
    return false;
  std::vector<int> moved = std::move(*earlier);
  moved.push_back(kept);
  moved.push_back(gone);
  llvm::append_range(moved, *later);
  auto positions = llvm::map_to_vector(moved, [&](int node) { return position(node); });
  llvm::sort(positions);
  for (auto [node, place] : llvm::zip_equal(moved, positions))
    nodes[node].position = place;

  for (int node : std::exchange(nodes[gone].before, {})) {
    nodes[node].after.remove(gone);
    if (node != kept)
      addEdge(node, kept);
  }
  for (int node : std::exchange(nodes[gone].after, {})) {
    nodes[node].before.remove(gone);
    if (node != kept)
      addEdge(kept, node);
  }
  return true;
}

std::vector<int> RunOrder::schedule(llvm::ArrayRef<int> live, llvm::function_ref<int(int)> rank) const {
  std::set<std::tuple<int, int, int>> ready;
  std::vector<size_t> met(nodes.size());
  auto offer = [&](int node) {
    if (met[node]++ == nodes[node].before.size())
      ready.emplace(rank(node), position(node), node);
  };
  llvm::for_each(live, offer);
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(std::get<2>(ready.extract(ready.begin()).value()));
    llvm::for_each(nodes[order.back()].after, offer);
  }
  return order;
}

} // namespace gradc
