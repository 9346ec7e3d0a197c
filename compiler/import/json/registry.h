// The op library as graph files see it. generate_registry.py makes the table from the library's headers.
#pragma once

#include "compiler/import/json/field.h"
#include "ir/ops/support/types.h"

namespace gradc {

class Call;

struct Parameter {
  /// `type` and `fallback` are spelt for users. A parameter with no `fallback` is required.
  llvm::StringRef name, type, fallback;
};

struct Signature {
  llvm::StringRef name, topic, doc, result;
  std::vector<Parameter> parameters;
  void (*invoke)(Call &);

  /// As in "softmax(input: Tensor, dim: int, dtype: dtype = None)".
  std::string str() const;
};

/// Overloads stand in the order in which they are tried.
llvm::ArrayRef<Signature> signatures();

/// The kinds of function in the library, told apart by the start of their names.
struct Family {
  llvm::StringRef noun, prefix;

  /// The name by which a graph file calls `signature`, or nothing if that is of another family.
  llvm::StringRef nameOf(const Signature &signature) const;
  std::vector<std::string> names() const;
};
inline constexpr Family ops{"op", ""}, inits{"init", "nn.init."}, optimizers{"optimizer", "optim."},
    schedules{"schedule", "optim.lr_scheduler."};

struct Arguments {
  /// Stands before `positional`: the tensor that an init fills.
  Tensor subject;
  std::vector<Field> positional;
  llvm::MapVector<llvm::StringRef, Field> keywords;
  /// The keys that may stand beside the keywords, for spelling suggestions.
  std::vector<std::string> otherKeys;
};

struct Results {
  TensorList tensors;
  Optimizer optimizer;
  Schedule schedule;
};

/// Calls the first overload of `name` that takes `arguments`.
Results invoke(const Family &family, llvm::StringRef name, const Arguments &arguments);

/// One attempt at one overload. Its `invoke` reads each parameter in turn, runs, and gives the result.
class Call {
public:
  Call(const Signature &signature, const Arguments &arguments) : signature(signature), arguments(arguments) {}

  /// Leaves `value` as it is if the argument is left out.
  template <typename T>
  void read(T &value) {
    if (advance(/*takesNone=*/false))
      convert(value);
  }
  template <typename T>
  void read(std::optional<T> &value) {
    if (!advance(/*takesNone=*/true))
      return;
    if (field())
      convert(value.emplace());
    else
      value.reset();
  }
  void run() { running = true; }
  void give(Tensor tensor);
  void give(TensorList tensors);
  void give(Optimizer optimizer);
  void give(Schedule schedule);

private:
  friend Results invoke(const Family &, llvm::StringRef, const Arguments &);

  void match();
  bool advance(bool takesNone);
  const Parameter &parameter() const { return signature.parameters[position - 1]; }
  const Field &field() const { return matched[position - 1].front(); }
  /// The items of a list, whether it is one argument or is spread over several.
  std::vector<Field> items() const;
  size_t choice() const;

  void convert(Tensor &value);
  void convert(TensorList &value);
  void convert(int64_t &value) { value = field().integer(); }
  void convert(double &value) { value = field().number(); }
  void convert(bool &value) { value = field().flag(); }
  void convert(Ints &value);
  void convert(Floats &value);
  void convert(Padding &value);
  void convert(Schedule &value);
  void convert(Literal &value) { value.values = field().literal(); }
  void convert(DType &value) { value = field().dtype(); }
  void convert(llvm::StringRef &value) { value = field().text(); }
  template <typename Enum>
    requires std::is_enum_v<Enum>
  void convert(Enum &value) {
    value = static_cast<Enum>(choice());
  }

  const Signature &signature;
  const Arguments &arguments;
  /// The arguments of each parameter.
  std::vector<std::vector<Field>> matched;
  size_t position = 0;
  bool running = false;
  Tensor first;
  Results results;
};

} // namespace gradc
