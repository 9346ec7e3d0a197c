// The second half of fusion: which roots share a loop nest.
#pragma once

#include "ir/graph/dialect.h"
#include "passes/pipeline.h"

#include <map>

namespace gradc {

/// One future kernel, in the terms of kernel.nest. An op with a region of its own is alone in its cluster.
struct Cluster {
  struct Member {
    mlir::Operation *root;
    Shape axes;
    /// Whether anything outside the cluster reads its result.
    bool escapes;
  };
  std::vector<Member> members;
  Shape extents, inner;
  /// For each root elsewhere that it reads, why the two are not one kernel.
  std::map<mlir::Operation *, const char *> apart;
};

/// Groups `roots`, as `chooseRoots` gives them, and puts the groups in an order in which they can run: each write of
/// state comes after every assert, and after every other read of that state.
std::vector<Cluster> formClusters(const llvm::MapVector<mlir::Operation *, int64_t> &roots, const PassOptions &options);

} // namespace gradc
