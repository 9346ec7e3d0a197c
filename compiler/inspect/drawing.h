// An entry point as boxes and arrows: a box for each input and node, another for the node's backward pass, and one for
// the optimizer.
#pragma once

#include "compiler/inspect/outline.h"
#include "ir/analysis/kernel_facts.h"

#include <map>

namespace gradc {

class Drawing {
public:
  /// `entry` has been through autodiff.
  Drawing(EntryOp entry, const Outline &outline);
  /// Colours each box by the kernels that compute it.
  void colour(llvm::ArrayRef<KernelFacts> kernels);
  /// The box of the ops at `location`, or -1.
  int boxAt(mlir::Location location) const;

  llvm::json::Object toJson() const;
  std::string dot() const;
  /// The places of the boxes and the edges, in the JSON of Graphviz's `dot`, which this runs. Throws UserError.
  llvm::json::Value layOut() const;

private:
  struct Box {
    Origin origin;
    std::string type;
    /// For a backward pass, the box of the node that it came from.
    int source = -1;
    std::vector<int> kernels;
    llvm::SetVector<llvm::StringRef> reads, writes, outputs;
  };
  /// Only the first two kinds shape the drawing. Of the others there are too many.
  enum class Kind { value, gradient, saved, update };

  int boxFor(Origin origin);
  Kind kindOf(int from, int to) const;
  std::string titleOf(const Box &box) const;
  /// `attributes` gives those of a box.
  std::string dot(llvm::function_ref<std::string(const Box &)> attributes, bool allEdges) const;

  std::vector<Box> boxes;
  std::map<std::pair<Phase, llvm::StringRef>, int> numbers;
  llvm::SetVector<std::pair<int, int>> edges;
};

/// From 0 to 1. Kernels that run close together are far apart in hue.
inline double hueOf(int kernel) { return std::fmod(0.58 + kernel * 0.381966, 1); }

} // namespace gradc
