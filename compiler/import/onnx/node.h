// An ONNX node, as the rule that maps it onto the op library sees it.
#pragma once

#include "ir/ops/support/ops.h"

namespace onnx {
class AttributeProto;
class NodeProto;
} // namespace onnx

namespace gradc::importer {

class Importer;
struct Frame;

/// The dtype that a TensorProto.DataType stands for.
DType dtypeOfCode(int64_t code);

/// Each reading fails if the file has something else there. An attribute with no fallback is required.
class Node {
public:
  Node(Importer &importer, const Frame &frame, const onnx::NodeProto &message, int64_t opset);

  Tensor operator[](size_t input) const;
  /// None if the input is left out, as for `weight` and `setting`.
  Tensor optional(size_t input) const { return input < inputs.size() ? inputs[input] : Tensor(); }
  /// An input that a layer learns.
  Tensor weight(size_t input) const;
  /// An input that is never trained, such as a running mean or a bound.
  Tensor setting(size_t input) const;
  /// The inputs from `first` on, of which none may be left out.
  TensorList from(size_t first) const;
  size_t outputCount() const;

  // Inputs that must be known at import.
  Ints knownIntegers(size_t input) const;
  Floats knownNumbers(size_t input) const;
  int64_t knownInteger(size_t input) const;
  double knownNumber(size_t input) const;
  /// What later opsets take as an input, and earlier ones as an attribute.
  std::optional<Ints> integersAt(size_t input, llvm::StringRef attribute) const;
  /// The value of a condition. `what` names it.
  bool isTrue(Tensor condition, llvm::StringRef what) const;

  bool has(llvm::StringRef name) const { return find(name); }
  int64_t integer(llvm::StringRef name, std::optional<int64_t> fallback = {}) const;
  bool flag(llvm::StringRef name, bool fallback = false) const { return integer(name, fallback) != 0; }
  double number(llvm::StringRef name, std::optional<double> fallback = {}) const;
  Ints integers(llvm::StringRef name, std::optional<Ints> fallback = {}) const;
  /// Empty if left out, as for `texts`.
  Floats numbers(llvm::StringRef name) const;
  std::vector<std::string> texts(llvm::StringRef name) const;
  llvm::StringRef text(llvm::StringRef name) const;
  /// One of `words`, of which the first is the fallback.
  llvm::StringRef word(llvm::StringRef name, llvm::ArrayRef<llvm::StringRef> words) const;
  DType dtype(llvm::StringRef name, DType fallback) const;
  Tensor tensor(llvm::StringRef name) const;
  /// Builds the graph that the attribute holds.
  TensorList call(llvm::StringRef name, llvm::ArrayRef<Tensor> arguments) const;
  /// Must follow the building of a loop.
  void loopBuilt() const;

  const int64_t opset;

private:
  friend class Importer;

  /// Looks through a function's reference to its caller's attribute. `owner` becomes the frame that it stands in.
  const onnx::AttributeProto *find(llvm::StringRef name, const Frame **owner = nullptr) const;
  const onnx::AttributeProto &attribute(llvm::StringRef name, int type) const;

  Importer &importer;
  const Frame &frame;
  const onnx::NodeProto &message;
  TensorList inputs;
};

/// How an op is built. It may give more results than the node asks for.
struct Rule {
  using One = Tensor (*)(const Node &);
  using Many = TensorList (*)(const Node &);
  Rule(llvm::StringRef op, One one) : op(op), one(one) {}
  Rule(llvm::StringRef op, Many many) : op(op), many(many) {}

  llvm::StringRef op;
  One one = nullptr;
  Many many = nullptr;
};
using Rules = std::vector<Rule>;

// One for each file in ops/.
Rules controlRules();
Rules elementwiseRules();
Rules indexingRules();
Rules layerRules();
Rules quantizationRules();
Rules reductionRules();
Rules samplingRules();
Rules sequenceRules();
Rules shapeRules();
Rules signalRules();
Rules windowRules();

/// A constant of int64 or float64 with one dimension.
Tensor listOf(Dims values);
Tensor listOf(llvm::ArrayRef<double> values);
/// A tensor of one element, without its dimensions. None stays none.
Tensor scalar(Tensor tensor);
/// `values`, which has one for each position along `dim` of `like`, in a shape that broadcasts so.
Tensor along(Tensor values, Tensor like, int64_t dim);
/// Unlike PyTorch's, it keeps the tiny logarithm of a probability that rounds to 1.
Tensor logSoftmax(Tensor x, int64_t axis);
/// The convolution that the attributes of `node` describe.
Tensor convolution(const Node &node, Tensor input, Tensor weight, Tensor bias);

} // namespace gradc::importer
