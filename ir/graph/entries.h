// What an entry point is for, as data. `graph.entry` in program.td explains the fields.
#pragma once

#include "ir/graph/dialect.h"
#include "runtime/abi/training.h"

namespace gradc {

/// A kind of entry point, with the name by which callers know it.
struct Preset {
  llvm::StringRef name;
  std::optional<Caller> caller;
  bool training = false, loss = false, optimizer = false;

  /// The name does not count.
  bool describes(EntryOp entry) const;
  void applyTo(EntryOp entry) const;
  /// It has no block yet.
  EntryOp create(mlir::OpBuilder &builder, mlir::Location location, llvm::ArrayRef<llvm::StringRef> inputs = {},
                 llvm::ArrayRef<llvm::StringRef> outputs = {}) const;
  llvm::SmallVector<EntryOp> allIn(mlir::ModuleOp graph) const;
  /// The one for the largest sizes, or null.
  EntryOp firstIn(mlir::ModuleOp graph) const;
};

namespace presets {

/// Inference. The weights are expected to stay the same from one such call to the next.
constexpr Preset forward{.name = "forward"};
constexpr Preset gradients{.name = "gradients", .training = true, .loss = true};
constexpr Preset apply{.name = "apply", .training = true, .optimizer = true};
constexpr Preset trainStep{.name = "train_step", .training = true, .loss = true, .optimizer = true};

/// Draws the state that starts random.
constexpr Preset initialize{.name = "initialize", .caller = Caller::reset};
/// Fills in derived state, before the first inference after the weights may have changed.
constexpr Preset prepare{.name = "prepare", .caller = Caller::refresh};

constexpr Preset validate{.name = abi::validateEntry, .caller = Caller::trainer, .loss = true};
constexpr Preset rankGradients{
    .name = abi::rankGradientsEntry, .caller = Caller::trainer, .training = true, .loss = true};
constexpr Preset rankApply{.name = abi::rankApplyEntry, .caller = Caller::trainer, .training = true, .optimizer = true};

} // namespace presets

inline bool isInference(EntryOp entry) { return presets::forward.describes(entry); }
/// Only the runtime core calls it, so it has no signature.
inline bool isInternal(EntryOp entry) {
  return entry.getCaller() == Caller::reset || entry.getCaller() == Caller::refresh;
}
/// It is for other sizes than the largest.
inline bool isExtra(EntryOp entry) { return entry.getSizes().has_value(); }

Shape dimsOf(EntryOp entry);
/// "forward", or "forward.8" for another size.
std::string uniqueName(EntryOp entry);
/// The inputs, then the outputs.
llvm::SmallVector<mlir::Value> tensorsOf(EntryOp entry);

} // namespace gradc
