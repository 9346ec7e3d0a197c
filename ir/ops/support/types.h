// The types of the op library's parameters. An enum is text in a graph file, where '-' stands for '_'.
#pragma once

#include "ir/graph/tensor.h"

#include <optional>

namespace gradc {

/// One number or a list of them. As a default, `{}` is PyTorch's None.
template <typename T>
struct OneOrMany : llvm::SmallVector<T, 6> {
  using Base = llvm::SmallVector<T, 6>;
  OneOrMany() = default;
  OneOrMany(T one) : Base(1, one) {}
  OneOrMany(std::initializer_list<T> many) : Base(many) {}
  OneOrMany(llvm::ArrayRef<T> many) : Base(many) {}
  OneOrMany(Base many) : Base(std::move(many)) {}
};
using Ints = OneOrMany<int64_t>;
using Floats = OneOrMany<double>;
using TensorList = llvm::SmallVector<Tensor, 2>;

/// A number or nested lists of numbers, held as a bool, int64 or float64 constant.
struct Literal {
  Tensor values;
};

/// A convolution's padding: amounts, or in a graph file also "valid" (0) or "same".
struct Padding {
  Padding(int64_t amount) : amounts(amount) {}
  Padding(Ints amounts) : amounts(std::move(amounts)) {}
  Padding(std::initializer_list<int64_t> amounts) : amounts(amounts) {}
  static Padding same() { return Ints(); }

  /// None for "same".
  Ints amounts;
};

enum class Reduction { none, mean, sum };
enum class Rounding { trunc, floor };
enum class Approximation { none, tanh };
enum class PadMode { constant, reflect, replicate, circular };
enum class Interpolation { nearest, nearest_exact, linear, bilinear, trilinear, bicubic, area };
enum class OutsideMode { zeros, border, reflection };
enum class Side { left, right };
enum class MatrixNorm { fro };
enum class ScatterReduction { sum, prod, mean, amax, amin };
enum class ScatterUpdate { add, multiply };
enum class GridIndexing { ij, xy };

} // namespace gradc
