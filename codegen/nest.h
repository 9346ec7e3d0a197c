// A kernel as arithmetic on single elements, with every view turned into an address. Each target adds its own loops.
#pragma once

#include "ir/access.h"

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
    bool lanes = false;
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
  bool writesState() const;
  int64_t points(llvm::ArrayRef<int> over) const;
};

/// Axes are cut wherever that turns a division into a stride, and joined wherever no address tells them apart.
/// `checkNumber` numbers the message of an assert.
Nest buildNest(KernelOp kernel, mlir::SymbolTable &symbols, llvm::function_ref<int64_t(llvm::StringRef)> checkNumber);

} // namespace gradc
