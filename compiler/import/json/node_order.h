// Says where the nodes of a graph file are out of order, in a cycle, or named twice.
#pragma once

#include "compiler/import/json/field.h"

namespace gradc {

class NodeOrder {
public:
  explicit NodeOrder(llvm::ArrayRef<Field> nodes);

  /// Fails with a better cause if `error`, from the node at `place`, has to do with another node.
  void explain(size_t place, llvm::StringRef error) const;

private:
  /// The names by which the node at `place` is reached again from `first`, which it reads. Empty if it is not.
  std::vector<llvm::StringRef> cycleThrough(size_t place, llvm::StringRef first) const;
  std::vector<llvm::StringRef> namesReadBy(size_t place) const;

  llvm::ArrayRef<Field> nodes;
  llvm::StringMap<size_t> places;
};

} // namespace gradc
