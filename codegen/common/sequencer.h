// Code that runs kernels one after another, and works out where their tensors are.
#pragma once

#include "codegen/common/builder.h"
#include "codegen/common/functions.h"
#include "ir/analysis/nest.h"
#include "runtime/abi/abi.h"

namespace gradc {

/// What all the code of one model shares.
class Emission {
public:
  Emission(mlir::ModuleOp planned, const TargetModel &target)
      : symbols(planned), b(planned.getLoc(), target), host(planned.getLoc()) {}

  /// Numbers the kernel's checks on the way.
  Nest nestOf(KernelOp kernel);
  /// The bytes of a table of constants, as kernels read them.
  static std::string bytesOf(mlir::DenseElementsAttr table);

  mlir::SymbolTable symbols;
  LoopBuilder b;
  Functions host;
  std::vector<std::string> checks;

private:
  llvm::StringMap<int64_t> checkNumbers;
};

class Sequencer {
public:
  using Ops = llvm::iterator_range<mlir::Block::iterator>;

  explicit Sequencer(Emission &emission) : emission(emission), b(emission.b) {}
  virtual ~Sequencer() = default;

protected:
  virtual void emitOps(Ops ops) = 0;
  /// Memory that no loop of this sequencer provides.
  virtual mlir::Value place(const Buffer &buffer) = 0;

  mlir::Value pointerTo(Buffer buffer);
  Values pointersTo(llvm::ArrayRef<Buffer> buffers);
  /// Runs the steps in order.
  void emitLoop(LoopOp loop);
  /// Runs one step of a parallel loop, in an arena of its own.
  void emitStep(LoopOp loop, mlir::Value step, mlir::Value arena);

  Emission &emission;
  LoopBuilder &b;
  /// The tensors whose memory their block gets from outside.
  llvm::DenseMap<mlir::Value, mlir::Value> given;

private:
  /// Gives the body the slices at `position` of the loop's sequences and outputs.
  void giveSlices(LoopOp loop, mlir::Value position);
};

/// Emits an abi::Entry::run.
class EntrySequencer : public Sequencer {
public:
  using Sequencer::Sequencer;
  void emitEntry(EntryOp entry);

protected:
  virtual void emitBody(mlir::Block &body) { emitOps(body); }
  virtual mlir::Value placeFailure() = 0;
  virtual mlir::Value placeTable(mlir::DenseElementsAttr table) = 0;
  mlir::Value place(const Buffer &buffer) final;
  /// Where a buffer is: in one of the entry point's tensors, in a table, or else at an offset from a pointer.
  struct Address {
    std::optional<int64_t> tensor;
    mlir::DenseElementsAttr table;
    /// Null for the number of the check that failed.
    mlir::Value base;
    int64_t offset = 0;
  };
  Address locate(const Buffer &buffer);
  /// Calls a new function, whose body `emit` builds as if it went on with this one.
  void emitApart(llvm::function_ref<void()> emit);

  /// The fields of abi::Frame are as wide on every target as here.
  mlir::Value field(size_t offset) { return b.bytesAfter(frame, offset); }

  mlir::Value frame, tensors, state, scratch;

private:
  mlir::LLVM::LLVMFuncOp define(const llvm::Twine &symbol, llvm::function_ref<void()> emit);

  mlir::Value weights, arena;
  /// The place in `tensors` of each input and output.
  llvm::DenseMap<mlir::Value, int64_t> places;
  std::string name;
  int64_t parts = 0;
};

/// Writes `pointers` into a list on the stack of the function that is being built, with `room` for more.
class PointerList {
public:
  mlir::Value fill(LoopBuilder &b, mlir::ValueRange pointers, size_t room = 0);

private:
  mlir::LLVM::AllocaOp list;
  int64_t size = 0;
};

} // namespace gradc
