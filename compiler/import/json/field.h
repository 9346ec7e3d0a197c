// A place in a graph file, and the typed reading of what stands there.
#pragma once

#include "ir/builder/graph.h"

#include <nlohmann/json_fwd.hpp>

namespace gradc {

using Json = nlohmann::ordered_json;

/// The most nodes in a graph of any format. No other list that names values may be longer either.
constexpr int64_t maxNodes = 200'000;

/// In the order of DType.
std::vector<std::string> dtypeNames();

/// Each reading fails, with the field's label, if something else stands there. Numbers may be named dims.
class Field {
public:
  /// A field that the file leaves out.
  Field() = default;
  Field(const Json &json, std::string label) : label(std::move(label)), json(&json) {}

  /// Whether it is given, and not null.
  explicit operator bool() const;
  bool isList() const;
  bool isObject() const;
  bool isText() const;
  bool isInteger() const;

  bool flag() const;
  int64_t integer() const;
  double number() const;
  llvm::StringRef text() const;
  DType dtype() const;
  /// The place of the text among `words`, in which an underscore also stands for a hyphen.
  size_t choice(llvm::ArrayRef<std::string> words) const;
  /// A named value, or a number.
  Tensor tensor() const;
  /// Nested lists of numbers, as a constant. Without `dtype`, it is bool, int64 or float64.
  Tensor literal(std::optional<DType> dtype = {}) const;

  /// Empty if the field is left out, as are `members`.
  std::vector<Field> items() const;
  /// `items`, or else the field itself.
  std::vector<Field> oneOrMore() const;
  std::vector<std::pair<llvm::StringRef, Field>> members() const;
  Field operator[](llvm::StringRef key) const;
  void allowKeys(llvm::ArrayRef<std::string> keys) const;

  [[noreturn]] void reject(llvm::StringRef expected) const;

  std::string label;

private:
  const Json *json = nullptr;
};

/// Runs `body`, and starts the cause of any error from it with `subject`.
void about(const llvm::Twine &subject, llvm::function_ref<void()> body);

} // namespace gradc
