// A kernel as arithmetic on single elements, with every view turned into an address. Each target adds its own loops.
// The elements along the inner axes, at one point of the outer ones, are a fiber.
#pragma once

#include "ir/analysis/access.h"

namespace gradc {

/// A bit for each axis.
using AxisSet = uint64_t;
constexpr AxisSet bitOf(int axis) { return AxisSet{1} << axis; }

/// Memory that a kernel uses. With no member set, it is the number of the check that failed.
struct Buffer {
  mlir::Value tensor;
  mlir::FlatSymbolRefAttr state;
  std::optional<int64_t> inArena;

  bool operator==(const Buffer &) const = default;
};

struct Nest {
  /// Axis i is variable i of `space`.
  struct Axis {
    /// 1 once the axis has become part of another.
    int64_t extent;
    bool inner = false;
    /// These two matter only in a contraction, whose summed labels are its inner axes.
    LabelRole role = LabelRole::batch;
    bool vectors = false;
  };

  enum class Kind {
    constant,
    /// The value of `index`.
    position,
    /// Whether 0 <= `index` < `bound`, and also its operand, if it has one.
    within,
    /// From `buffer` at `index`. If it has an operand, the address is valid only where that holds.
    load,
    pointwise,
    /// The second operand where the first holds, else the third.
    choice,
    /// These three go along all the inner axes.
    reduce,
    scan,
    contract,
  };

  struct Node {
    Kind kind;
    DType dtype;
    llvm::SmallVector<int, 3> operands;
    mlir::Operation *op = nullptr;
    mlir::TypedAttr value;
    Index index;
    int64_t bound = 0;
    int buffer = -1;
    Combiner combiner = Combiner::replace;

    /// The axes that it varies along.
    AxisSet axes = 0;
    /// How many reductions, one after another, must finish before it is known.
    int stage = 0;
    /// It is worth keeping from one stage to the next.
    bool root = false;
  };

  struct Store {
    int buffer;
    Index address;
    int value;
    /// Whether it happens at each point of the inner axes, or once after them.
    bool inner;
    Combiner combiner = Combiner::replace;
    /// It replaces what the kernel may read at the same point.
    bool overwrites = false;
  };

  /// A load or a store.
  struct Stream {
    int buffer;
    const Index &address;
    DType dtype;
    bool writes;
  };

  IndexSpace space;
  std::vector<Axis> axes;
  std::vector<Buffer> buffers;
  /// Operands come before their users.
  std::vector<Node> nodes;
  std::vector<Store> stores;
  /// The variables that a node picks at run time. Its value is clamped to the variable's range.
  llvm::DenseMap<int, int> picked;
  /// The inner axes must be visited in order, one point at a time.
  bool sequential = false;
  /// The kernel runs at each step of a loop.
  bool repeats = false;
  /// The node of the contraction, or -1.
  int contraction = -1;

  AxisSet axesOf(const Index &index) const;
  /// The nodes that pick some part of `index`.
  llvm::SmallVector<int> pickersOf(const Index &index) const;
  /// All that must be known to compute `node`.
  llvm::SmallVector<int> inputsOf(int node) const;
  /// The constant distance that `index` moves for each step of `axis`, if there is one.
  std::optional<int64_t> stride(const Index &index, int axis) const;
  /// The axes with more than one point that `wanted` accepts.
  llvm::SmallVector<int> axesWhere(llvm::function_ref<bool(const Axis &)> wanted) const;
  /// The inner or the outer axes, from the slowest in memory to the fastest.
  llvm::SmallVector<int> axesInOrder(bool inner) const;
  /// The axes of this role, from the slowest in the memory that `load` reads to the fastest.
  llvm::SmallVector<int> axesInOrder(LabelRole role, int load) const;
  std::vector<Stream> streams() const;
  /// The loads and stores whose elements along `axis` lie together, at addresses that are known ahead.
  std::vector<Stream> contiguousStreams(int axis) const;
  /// The sum of the variables in `index` that are picked at run time. It is equal for two updates of one element.
  Index pickedPart(const Index &index) const;
  /// The load under an operand of the contraction. A half is a float32 as soon as it is loaded.
  int loadOf(int operand) const;
  /// The axis along which a contraction's vectors run.
  int vectorAxis() const;
  /// Makes `axis` the one inner axis of an elementwise kernel, which gives it fibers to transpose.
  void makeInner(int axis);
  bool writesState() const;
  /// Whether `buffer` is a read of state that the kernel also writes.
  bool readsWrittenState(int buffer) const;
  /// Two nests with the same fingerprint compute the same, but for where their buffers are.
  std::vector<int64_t> fingerprint() const;
  int64_t points(llvm::ArrayRef<int> over) const;
  AxisSet innerAxes() const;
  /// The length of a fiber, and how many there are.
  int64_t innerPoints() const {
    return points(axesWhere([](const Axis &axis) { return axis.inner; }));
  }
  int64_t outerPoints() const {
    return points(axesWhere([](const Axis &axis) { return !axis.inner; }));
  }
};

/// Axes are cut wherever that turns a division into a stride, and joined wherever no address tells them apart.
/// `checkNumber` numbers the message of an assert. Only code generation needs it.
Nest buildNest(KernelOp kernel, mlir::SymbolTable &symbols,
               llvm::function_ref<int64_t(llvm::StringRef)> checkNumber = nullptr);

/// One trip along a fiber. There is one for each stage of reductions.
struct FiberPass {
  /// Scans too.
  llvm::SmallVector<int> reductions;
  llvm::SmallVector<const Nest::Store *> stores;
  /// The nodes that those read at each step.
  llvm::SmallVector<int> needs;
};

std::vector<FiberPass> passesOverFiber(const Nest &nest);
llvm::SmallVector<const Nest::Store *> storesAfterFiber(const Nest &nest);

} // namespace gradc
