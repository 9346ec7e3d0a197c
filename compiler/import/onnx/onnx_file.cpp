#include "compiler/import/onnx/onnx_file.h"

#include "compiler/import/json/graph_file.h"
#include "compiler/import/onnx/importer.h"
#include "compiler/import/onnx/large_tensors.h"
#include "compiler/import/onnx/training.h"
#include "ir/builder/spelling.h"
#include "runtime/formats/error.h"
#include "runtime/formats/file.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

using llvm::StringRef;

namespace gradc {
namespace importer {
namespace {

using Sizes = std::map<std::string, int64_t>;

formats::Bytes bytesOf(StringRef path) {
  try {
    return formats::mapFile(path.str());
  } catch (const formats::Error &error) {
    fail("{0}", error.what());
  }
}

onnx::ModelProto parse(StringRef path) {
  formats::Bytes file = bytesOf(path);
  if (file.size > INT_MAX)
    fail("an ONNX file holds at most 2 GiB; save a larger model with external data");
  if (file.text().starts_with("version https://git-lfs"))
    fail("this is a Git LFS pointer, and not the model; fetch that with 'git lfs pull'");
  onnx::ModelProto model;
  if (!model.ParseFromString(withLargeTensorsLeftOut(file.text(), llvm::sys::path::filename(path).str())) ||
      !model.has_graph())
    fail("this is not an ONNX model, or it is cut short or damaged");
  return model;
}

/// The inputs that are not just names for initializers.
std::vector<const onnx::ValueInfoProto *> realInputs(const onnx::GraphProto &message) {
  llvm::StringSet<> initialized;
  for (const onnx::TensorProto &tensor : message.initializer())
    initialized.insert(tensor.name());
  std::vector<const onnx::ValueInfoProto *> inputs;
  for (const onnx::ValueInfoProto &input : message.input())
    if (!initialized.contains(input.name()))
      inputs.push_back(&input);
  return inputs;
}

/// What `--dim` calls a dimension of `input`, or nothing if its size is fixed.
std::string dimName(const onnx::ValueInfoProto &input, int position) {
  const auto &dim = input.type().tensor_type().shape().dim(position);
  if (dim.has_dim_value() && dim.dim_value() >= 0)
    return "";
  bool named = !dim.dim_param().empty() && dim.dim_param() != "?";
  return printable(named ? dim.dim_param() : input.name() + "." + std::to_string(position));
}

void bindDims(Graph &graph, llvm::ArrayRef<const onnx::ValueInfoProto *> inputs, const Sizes &sizes) {
  std::vector<std::string> names, missing;
  llvm::StringSet<> seen{""};
  for (const onnx::ValueInfoProto *input : inputs)
    for (int i = 0; i < input->type().tensor_type().shape().dim_size(); ++i)
      if (std::string name = dimName(*input, i); seen.insert(name).second)
        names.push_back(name);
  for (const auto &[name, size] : sizes)
    if (!seen.contains(name))
      fail("--dim: the model has no dim '{0}'{1}", name, suggestion(name, names));
  for (const std::string &name : names) {
    bool plain = llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_' || c == '.'; });
    if (sizes.contains(name))
      graph.dim(name, sizes.at(name));
    else
      missing.push_back(plain ? "--dim " + name + "=SIZE" : "--dim '" + name + "=SIZE'");
  }
  if (!missing.empty())
    fail("the model leaves sizes open; give them with {0}", llvm::join(missing, " "));
}

const onnx::TypeProto::Tensor &tensorTypeOf(const onnx::ValueInfoProto &value) {
  if (!value.type().has_tensor_type())
    fail("only tensors are supported, and not sequences, maps or optional values");
  return value.type().tensor_type();
}

Tensor declareInput(Graph &graph, const onnx::ValueInfoProto &input, const Sizes &sizes) {
  const onnx::TypeProto::Tensor &type = tensorTypeOf(input);
  if (!type.has_shape())
    fail("the file does not give its shape");
  Shape shape;
  for (auto [i, dim] : llvm::enumerate(type.shape().dim()))
    shape.push_back(dimName(input, i).empty() ? dim.dim_value() : sizes.at(dimName(input, i)));
  return graph.input(printable(input.name()), shape, dtypeOfCode(type.elem_type()));
}

void declareOutput(Graph &graph, const onnx::ValueInfoProto &output, Tensor value) {
  if (output.has_type() && tensorTypeOf(output).elem_type() != onnx::TensorProto::UNDEFINED)
    if (DType declared = dtypeOfCode(tensorTypeOf(output).elem_type()); declared != value.dtype())
      fail("the file declares it as {0}, but its nodes give {1}", abi::nameOf(declared), value);
  graph.output(printable(output.name()), value);
}

void read(Graph &graph, StringRef path, const Sizes &sizes, const TrainingOptions &training) {
  onnx::ModelProto model = parse(path);
  Importer importer(graph, model, path);
  std::vector<const onnx::ValueInfoProto *> inputs = realInputs(model.graph());
  bindDims(graph, inputs, sizes);
  for (const onnx::ValueInfoProto *input : inputs)
    graph.within(printable(input->name()), "input",
                 [&] { importer.top.define(input->name(), declareInput(graph, *input, sizes)); });
  importer.build();

  llvm::SetVector<StringRef> outputs;
  for (const onnx::ValueInfoProto &output : model.graph().output())
    if (outputs.insert(output.name()))
      graph.within(printable(output.name()), "output",
                   [&] { declareOutput(graph, output, importer.top.value(output.name())); });
  if (outputs.empty())
    fail("the model has no outputs");

  Initializers &initializers = importer.initializers;
  initializers.freeze(training.frozen, training.unfrozen);
  Tensor loss = addLoss(graph, training.loss, importer.top.values, outputs.getArrayRef());
  if (loss) {
    Tensor first = inputs.empty() ? Tensor() : importer.top.value(inputs[0]->name());
    initializers.checkExport(loss, importer.top.values, first && first.rank() > 0 ? first.size(0) : 1);
  }
  initializers.checkSharing(loss, training.tied);
  if (loss && training.tied.empty())
    initializers.checkDropped();
  addOptimizer(graph, training.optimizer);
  if (training.report && (loss || !training.optimizer.empty()))
    training.report(initializers.summary(loss));
}

} // namespace
} // namespace importer

mlir::OwningOpRef<mlir::ModuleOp> readOnnxFile(mlir::MLIRContext &context, StringRef path,
                                               const std::map<std::string, int64_t> &dims,
                                               const TrainingOptions &training) {
  Graph graph(context, defaultName(path), path);
  importer::read(graph, path, dims, training);
  return graph.finish();
}

} // namespace gradc
