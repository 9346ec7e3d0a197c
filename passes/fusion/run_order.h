// An acyclic graph that stays in topological order while its nodes are merged.
#pragma once

#include "llvm/ADT/SetVector.h"

#include <vector>

namespace gradc {

class RunOrder {
public:
  /// The nodes start in the order of their numbers.
  explicit RunOrder(int size);
  /// `from` must come before `to` already.
  void addEdge(int from, int to);
  /// Makes `gone` part of `kept`, unless a path through a third node joins them, or too many nodes would
  /// have to move.
  bool merge(int kept, int gone);
  bool isEnd(int node) const { return nodes[node].after.empty(); }
  bool leadsOnlyToEnds(int node) const {
    return llvm::all_of(nodes[node].after, [&](int next) { return isEnd(next); });
  }
  /// Of the `live` nodes that can run next, it takes the first among those of the lowest `rank`.
  std::vector<int> schedule(llvm::ArrayRef<int> live, llvm::function_ref<int(int)> rank) const;

private:
  int position(int node) const { return nodes[node].position; }

  using Neighbours = llvm::SmallSetVector<int, 4>;
  struct Node {
    int position;
    Neighbours before, after;
  };

  /// The nodes that `start` leads to and that lie between it and `end`. Nothing if one of them leads to `end`, or if
  /// they are too many.
  std::optional<std::vector<int>> between(int start, int end, Neighbours Node::*direction) const;

  std::vector<Node> nodes;
};

} // namespace gradc
