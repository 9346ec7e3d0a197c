// Integer arithmetic on the variables of a loop nest. Knowing each variable's range lets it cancel the divisions that
// reshapes bring, which MLIR's affine expressions cannot.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <compare>
#include <map>
#include <optional>
#include <vector>

namespace gradc {

/// A constant plus a multiple of each of some variables.
class Index {
public:
  struct Term {
    int variable;
    int64_t factor;
    auto operator<=>(const Term &) const = default;
  };

  Index(int64_t constant = 0) : offset(constant) {}
  static Index of(int variable);

  int64_t constant() const { return offset; }
  /// In order of their variables, none with a factor of zero.
  llvm::ArrayRef<Term> terms() const { return sum; }
  int64_t factorOf(int variable) const;
  /// The variable, if this is nothing more.
  std::optional<int> asVariable() const;

  friend Index operator+(const Index &a, const Index &b);
  friend Index operator*(Index a, int64_t factor);
  friend Index operator-(const Index &a, const Index &b) { return a + b * -1; }
  auto operator<=>(const Index &) const = default;

private:
  int64_t offset;
  std::vector<Term> sum;
};

/// One index for each dimension of a tensor.
using Indices = std::vector<Index>;

/// The variables that some indices range over.
class IndexSpace {
public:
  struct Variable {
    /// The least and the greatest value.
    int64_t min, max;
    /// If `divisor` is not zero, the variable is `dividend / divisor`, rounded down.
    int64_t divisor = 0;
    Index dividend;
  };

  /// A new variable that runs from 0 up to `extent`.
  int addVariable(int64_t extent);
  /// An index over a new variable for each size above 1.
  Indices iterate(llvm::ArrayRef<int64_t> shape);
  const Variable &operator[](int variable) const { return variables[variable]; }
  int size() const { return variables.size(); }

  Index quotient(const Index &dividend, int64_t divisor);
  Index remainder(const Index &dividend, int64_t divisor) { return dividend - quotient(dividend, divisor) * divisor; }
  /// Bounds on the least and the greatest value.
  std::pair<int64_t, int64_t> range(const Index &index) const;
  bool hasQuotient(const Index &index) const;

  /// The row-major position of `index` in `shape`, and back.
  static Index linearize(llvm::ArrayRef<Index> index, llvm::ArrayRef<int64_t> shape);
  Indices delinearize(const Index &position, llvm::ArrayRef<int64_t> shape);

private:
  std::vector<Variable> variables;
  std::map<std::pair<Index, int64_t>, int> quotients;
};

} // namespace gradc
