// What a model offers its callers, under names that are safe in C. The header and the wrappers are written
// from this.
#pragma once

#include "ir/analysis/signature.h"

#include "llvm/ADT/StringSet.h"

namespace gradc {

/// Gives out each spelling once, and numbers those that would repeat.
class Spellings {
public:
  std::string take(const std::string &stem);

private:
  llvm::StringSet<> taken;
  llvm::StringMap<int> numbers;
};

struct Interface {
  explicit Interface(mlir::ModuleOp graph);

  /// No two parameters of a function have one `identifier`, and no two different things one `constant`.
  struct Named {
    llvm::StringRef name;
    /// As in `in_x` and `IRIS_IN_X`.
    std::string identifier, constant;
  };

  struct Dim : Named {
    /// Rising.
    Shape sizes;
  };

  struct Tensor : Named {
    DType dtype;
    /// One for each of `combinations`. State has just one.
    std::vector<Shape> shapes;
    /// The axis that grows with the entry point's `rowDim`, or -1.
    int64_t rowAxis = -1;

    /// None if it differs between the shapes.
    std::optional<int64_t> rank() const;
  };

  struct Entry {
    llvm::StringRef name;
    std::vector<Tensor> inputs, outputs;
    /// The dim that may have any size, or -1.
    int64_t rowDim;

    llvm::StringRef summary() const;
  };

  struct State : Tensor {
    Role role;
  };

  /// For people, of a tensor that has one rank. A size that varies is written in terms of a dim, where it can be.
  llvm::SmallVector<std::string> extentsOf(const Entry &entry, const Tensor &tensor) const;
  /// `pattern`, with `prefix` for each `$` and `constantPrefix` for each `@`.
  std::string fill(llvm::StringRef pattern) const;

  llvm::StringRef name;
  /// As in `iris` and `IRIS`.
  std::string prefix, constantPrefix;
  std::vector<Dim> dims;
  /// The size of each dim, for each combination that is compiled. The largest is the first.
  std::vector<Shape> combinations;
  std::vector<Entry> entries;
  std::vector<State> states;
};

/// `name` as a C string literal that is also safe inside a comment.
std::string quoted(llvm::StringRef name);
std::string listed(Dims numbers, llvm::StringRef separator = ", ");
llvm::StringRef cType(DType dtype);

} // namespace gradc
