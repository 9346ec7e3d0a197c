// A place in a kernel's loops, and the nodes that have been computed there.
#pragma once

#include "codegen/common/builder.h"
#include "ir/analysis/nest.h"

#include <functional>

namespace gradc {

/// Going into a loop makes a new point, so what is computed inside is forgotten outside. A node that varies along the
/// axis of the lanes is a vector, and any other a scalar.
class Point {
public:
  /// `alignments`, if given, are those of the buffers. Lanes must then start at multiples of their width.
  Point(LoopBuilder &builder, const Nest &nest, llvm::ArrayRef<mlir::Value> buffers,
        llvm::ArrayRef<int> alignments = {});

  /// A constant `shift` ends up in the displacement of each load.
  Point at(int axis, mlir::Value position, int64_t shift = 0) const;
  Point at(llvm::ArrayRef<int> axes, llvm::ArrayRef<mlir::Value> positions) const;
  Point along(int axis, mlir::Value position, Lanes lanes, int64_t shift = 0) const;
  /// A scalar point some steps further along `axis`, at which nothing has been computed.
  Point moved(int axis, int64_t steps) const;
  /// The same, but with these lanes, and with all that does not change along `axis`.
  Point beside(int axis, int64_t steps) const;
  Point inLane(int64_t lane) const { return moved(laneAxis, lane); }
  Point inLane(mlir::Value lane) const;
  Lanes lanes() const { return currentLanes; }

  mlir::Value value(int node);
  /// As wide as the lanes, whether it varies or not.
  mlir::Value vector(int node) { return b->splat(value(node), currentLanes); }
  void define(int node, mlir::Value value) { values[node] = value; }
  /// Has this point and those within it get `node` in another way than by computing it.
  void redirect(int node, std::function<mlir::Value(Point &)> source) { sources[node] = std::move(source); }
  /// Computes every part of `nodes` that the loops still to come do not change.
  void hoist(llvm::ArrayRef<int> nodes);

  /// Every value is computed before any is stored, since a store may replace what another reads.
  void store(llvm::ArrayRef<const Nest::Store *> stores);
  mlir::Value load(int buffer, const Index &address, DType dtype, mlir::Value guard = {});
  /// The int64 value of `index`, in the first lane. It must move by a stride from lane to lane.
  mlir::Value offset(const Index &index);
  /// One pointer if the lanes are consecutive, and otherwise a vector.
  mlir::Value pointers(int buffer, const Index &address, mlir::Type element);
  /// Asks the cache for `elements` elements from here on. What is read `later` goes only to the second-level cache.
  void prefetch(const Nest::Stream &stream, int64_t elements, bool later = false);

private:
  mlir::Value compute(int node);
  bool varies(const Index &index) const { return laneAxis >= 0 && nest->axesOf(index) & bitOf(laneAxis); }
  std::optional<int64_t> laneStride(const Index &index) const;
  /// The part of `index` that is known only at run time, and the constant rest.
  std::pair<mlir::Value, int64_t> uniformPart(const Index &index);
  /// In every lane, if it varies. A vector has the narrowest type that fits.
  mlir::Value position(const Index &index);
  mlir::Value variable(int number);
  int alignmentOf(int buffer, const Index &address, DType dtype) const;

  LoopBuilder *b;
  const Nest *nest;
  llvm::ArrayRef<mlir::Value> buffers;
  llvm::ArrayRef<int> alignments;
  llvm::SmallVector<std::pair<mlir::Value, int64_t>, 8> positions;
  AxisSet known = 0;
  int laneAxis = -1;
  Lanes currentLanes;
  llvm::SmallDenseMap<int, mlir::Value, 16> values, variables;
  std::map<int, std::function<mlir::Value(Point &)>> sources;
};

} // namespace gradc
