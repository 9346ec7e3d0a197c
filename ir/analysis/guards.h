// While a graph is built its sizes are plain numbers, so the graph keeps no trace of a bound that they did not reach.
// Code that decides something by sizes notes it as a guard. If every guard holds, each size is a linear function of a
// dim, and so two builds show what the graph is at all sizes of that dim.
#pragma once

#include "mlir/IR/Location.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/SaveAndRestore.h"

namespace gradc {

struct Guard {
  enum Kind {
    /// Whether `a` is less than, equal to or greater than `b`.
    comparison,
    /// Which of them is the larger, where it does not matter in a tie.
    bound,
    /// `a / b`, rounded to an integer.
    quotient,
    product,
    /// Anything else that is not linear in them.
    other,
  };

  Kind kind;
  double a, b = 0;
};

/// Collects the guards of the graphs that this thread builds while it lives.
class GuardRecorder {
public:
  /// The guards of each node.
  using Guards = llvm::MapVector<mlir::Location, std::vector<Guard>>;

  explicit GuardRecorder(Guards &guards);

private:
  llvm::SaveAndRestore<Guards *> outer;
};

void noteGuard(mlir::Location node, Guard guard);
/// For the node that is being built.
void noteGuard(Guard::Kind kind, double a, double b = 0);

/// The first node that decides otherwise at some size from 1 on, or null, given its guards at two sizes of one dim.
mlir::LocationAttr findBrokenGuard(const GuardRecorder::Guards &few, int64_t fewSize, const GuardRecorder::Guards &many,
                                   int64_t manySize);

} // namespace gradc
