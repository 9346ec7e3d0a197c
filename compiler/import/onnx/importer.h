// Builds the nodes of ONNX graphs and functions, one rule at a time.
#pragma once

#include "compiler/import/onnx/initializers.h"
#include "compiler/import/onnx/node.h"
#include "ir/graph/constant_folder.h"

namespace gradc::importer {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

struct Function {
  const onnx::FunctionProto *message;
  onnx::additions::Function additions;
  int64_t opset;
};

/// The names in one graph, or in one call of a function.
struct Frame {
  /// Fails if there is no such name. None is an argument that the caller left out.
  Tensor value(llvm::StringRef name) const;
  void define(llvm::StringRef name, Tensor value);

  int64_t opset = 0;
  /// What a subgraph can see.
  const Frame *outer = nullptr;
  const Node *caller = nullptr;
  const Function *function = nullptr;
  llvm::StringMap<Tensor> values;
};

class Importer {
public:
  /// Fails, naming them all, if the model has ops that are not supported.
  Importer(Graph &graph, onnx::ModelProto &model, llvm::StringRef path);

  /// Builds the model's initializers and nodes, once its inputs are in `top`.
  void build();

  TensorList buildSubgraph(const onnx::GraphProto &body, const Frame &outer, llvm::ArrayRef<Tensor> arguments);
  /// The elements of a value that sets a shape or steers the import. `what` names it.
  const Numbers &require(Tensor value, const llvm::Twine &what);
  void forgetValues();

  const llvm::StringRef path;
  Initializers initializers;
  Frame top;

private:
  const Function *functionOf(const onnx::NodeProto &node) const;
  /// Notes the names that `nodes` read, and counts their unsupported ops.
  void survey(const Nodes &nodes, std::map<std::string, int> &unsupported, int depth);
  void buildNodes(const Nodes &nodes, Frame &frame);
  TensorList buildOp(const Rule &rule, const Node &node);
  TensorList buildCall(const Function &function, const Node &node);
  /// A name for messages that no other node has.
  std::string labelOf(const onnx::NodeProto &node);

  Graph &graph;
  const onnx::ModelProto &model;
  /// By domain, name and overload.
  std::map<std::array<std::string, 3>, Function> functions;
  llvm::DenseSet<const Function *> surveyed;
  llvm::StringSet<> used;
  llvm::StringMap<int> labels;
  ConstantFolder constants, constantsAndState;
  int64_t built = 0, depth = 0;
};

} // namespace gradc::importer
