// What a file records of where its initializers came from. ONNX marks no parameters, but some exporters leave notes.
#pragma once

#include "compiler/import/onnx/messages.h"

#include "llvm/ADT/StringSet.h"

#include <map>

namespace gradc::importer {

/// What an initializer is, apart from its uses.
enum class Origin {
  parameter,
  constant,
  /// An exporter computed it, from parameters or not.
  computed,
};

/// A value that an exporter computed from a module's parameters.
struct Fold {
  std::vector<std::string> parameters;
  /// What makes it more than their elements in another order, as in "'exp'" or "the buffer 'mask'". Or empty.
  std::string ingredient;
  /// Whether it may hold each element several times.
  bool isExpanded = false;
};

class Provenance {
public:
  explicit Provenance(onnx::ModelProto &model);

  Origin originOf(llvm::StringRef name, Tensor constant) const;
  /// Whether `name` is what the model's author called it, so that it is the tensor that they made.
  bool isOwnName(llvm::StringRef name) const;
  /// Whether the TorchScript exporter computed it, which says nothing of its sources.
  bool isAnonymous(llvm::StringRef name) const;
  /// Whether a parameter is a batch norm's, which an exporter merges into the convolution before it.
  bool isOfBatchNorm(llvm::StringRef name) const {
    return roles.contains((name.rsplit('.').first + ".running_var").str());
  }
  /// Whether the file shows that no two parameters of the module were merged.
  bool keepsParametersApart() const { return !roles.empty() && !listsTrained && lost.empty() && !recordsFolds; }

  /// `result` of a node of the main graph, with no gradient where the PyTorch op that it stands for has none.
  Tensor withGradientOf(llvm::StringRef name, Tensor result, Tensor indices) const;

  std::map<std::string, Fold, std::less<>> folds;
  /// Values that a node may have read through a `detach` which the exporter has removed.
  std::vector<std::string> onceDetached;
  /// The module's parameters of which no initializer is known to hold anything.
  std::vector<std::string> lost;

private:
  void readRoles(onnx::ModelProto &model);
  /// Returns the PyTorch op that reads each value.
  llvm::StringMap<std::string> readNodes(const onnx::GraphProto &graph);
  void readFold(llvm::StringRef name, llvm::StringRef sources, llvm::StringRef reader);

  /// The results of `detach`, which is exported as Identity.
  llvm::StringSet<> detached;
  /// The `padding_idx` for the result of each embedding that has one.
  llvm::StringMap<int64_t> paddings;
  bool fromPyTorch, recordsFolds = false;
  /// Whether each value that the file says anything of is a parameter.
  llvm::StringMap<bool> roles;
  /// The file's own training step trains what is in `roles`, and nothing else.
  bool listsTrained = false;
};

} // namespace gradc::importer
