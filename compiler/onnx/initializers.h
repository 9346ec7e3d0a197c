// A model's initializers, and which of them are parameters to train. ONNX does not say, so their uses decide.
#pragma once

#include "compiler/onnx/messages.h"
#include "ir/dialect/dialect.h"
#include "ir/graph.h"

#include "llvm/ADT/StringSet.h"

namespace gradc::importer {

class Initializers {
public:
  Initializers(Graph &graph, onnx::ModelProto &model);

  /// State if it might be trained, and otherwise `constant` itself.
  Tensor declare(llvm::StringRef name, Tensor constant);

  // These take a value that may be a view of initializers, or none.
  void noteWeight(Tensor value);
  void noteSetting(Tensor value);
  /// The start of state whose value the import relies on, and which therefore is not trained.
  Tensor fix(ReadOp read);

  /// Freezes what is no parameter, and what matches one of `patterns`.
  void freeze(llvm::ArrayRef<std::string> patterns);
  /// Fails if `loss` trains an initializer through separate layers, unless it matches one of `tied`, or trains two
  /// copies of one parameter.
  void checkSharing(Tensor loss, llvm::ArrayRef<std::string> tied) const;

private:
  /// What the file tells of an initializer, apart from its uses.
  enum class Origin { parameter, constant, computed };

  struct Entry {
    Tensor start;
    Origin origin;
    bool isWeight = false, isSetting = false;
  };

  Origin originOf(llvm::StringRef name, Tensor constant) const;
  void checkCopies() const;
  void forEachBehind(Tensor value, llvm::function_ref<void(Entry &)> body);
  llvm::StringSet<> matching(llvm::ArrayRef<std::string> patterns, llvm::StringRef option) const;

  Graph &graph;
  bool fromPyTorch;
  /// Whether each value is a parameter or was folded from one, where PyTorch's exporter has recorded it.
  llvm::StringMap<bool> recorded;
  /// A parameter, and an initializer that was folded from it.
  std::vector<std::pair<std::string, std::string>> folds;
  llvm::StringMap<Entry> entries;
};

} // namespace gradc::importer
