// A model's initializers, and which of them are parameters to train. What the file records and their uses decide.
#pragma once

#include "compiler/import/onnx/provenance.h"
#include "ir/builder/graph.h"
#include "ir/graph/dialect.h"

namespace gradc::importer {

class Initializers {
public:
  Initializers(Graph &graph, onnx::ModelProto &model) : provenance(model), graph(graph) {}

  /// State if it might be trained, and otherwise `constant` itself.
  Tensor declare(llvm::StringRef name, Tensor constant);

  // These take a value that may be a view of initializers, or none.
  void noteWeight(Tensor value);
  void noteSetting(Tensor value);
  /// The start of state whose value the import relies on, and which therefore is not trained.
  Tensor fix(ReadOp read);

  /// Freezes what matches one of `frozen`, and what is no parameter unless it matches one of `unfrozen`.
  void freeze(llvm::ArrayRef<std::string> frozen, llvm::ArrayRef<std::string> unfrozen);
  /// Fails if `loss` trains an initializer through separate layers, unless it matches one of `tied`.
  void checkSharing(Tensor loss, llvm::ArrayRef<std::string> tied) const;
  /// Fails if the exporter has changed what `loss` would train. `values` are the model's, by their names in the file.
  void checkExport(Tensor loss, const llvm::StringMap<Tensor> &values, int64_t rows) const;
  /// Fails if the file lacks a parameter of the module that is not frozen.
  void checkDropped() const;
  /// Lines that say what is trained, and what is not. `loss` may be none.
  std::vector<std::string> summary(Tensor loss) const;

  const Provenance provenance;

private:
  struct Entry {
    Tensor start;
    Origin origin;
    bool isWeight = false, isSetting = false, isUnfrozen = false;
  };

  /// The parameters that `loss` has a gradient for, or all if it is none.
  std::vector<llvm::StringRef> trainedBy(Tensor loss) const;
  /// Why training `name` would not train the model that was exported, or nothing.
  std::string distortionOf(llvm::StringRef name, int64_t rows) const;
  void checkCopies(llvm::ArrayRef<llvm::StringRef> trained) const;
  void forEachBehind(Tensor value, llvm::function_ref<void(Entry &)> body);
  llvm::StringSet<> matching(llvm::ArrayRef<std::string> patterns, llvm::StringRef option) const;

  Graph &graph;
  llvm::StringMap<Entry> entries;
  /// The quoted names of the lost parameters that should be trained.
  std::vector<std::string> dropped;
};

} // namespace gradc::importer
