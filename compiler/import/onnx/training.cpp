#include "compiler/import/onnx/training.h"

#include "compiler/import/json/graph_file.h"
#include "compiler/import/json/registry.h"
#include "ir/builder/spelling.h"
#include "ir/ops/support/ops.h"

#include <nlohmann/json.hpp>

using llvm::ArrayRef;
using llvm::StringRef;

namespace gradc::importer {
namespace {

/// A JSON object, or a bare name.
Json specOf(StringRef option) {
  if (!option.ltrim().starts_with("{"))
    return Json::object({{"name", option.str()}});
  Json spec = Json::parse(option.str(), nullptr, /*allow_exceptions=*/false);
  if (spec.is_discarded())
    fail("'{0}' is not valid JSON", option);
  return spec;
}

/// The library's functions that start with an input and a target.
std::vector<std::string> lossNames() {
  std::vector<std::string> names;
  for (const Signature &each : signatures())
    if (each.parameters.size() > 1 && each.parameters[1].name == "target" && !each.name.contains('.'))
      names.push_back(each.name.str());
  return names;
}

/// Whether `value` is a softmax, which cross entropy would apply again.
bool isProbabilities(Tensor value) {
  mlir::Operation *op = value.value().getDefiningOp();
  while (mlir::isa_and_present<View, CastOp>(op))
    op = op->getOperand(0).getDefiningOp();
  return mlir::isa_and_present<SoftmaxOp>(op);
}

Tensor predictionOf(const Field &spec, const llvm::StringMap<Tensor> &values, ArrayRef<StringRef> outputs) {
  if (!spec["input"] && outputs.size() > 1)
    fail("the model has the outputs {0}; choose one, as in --loss {1}:{2}", llvm::iterator_range(outputs),
         spec["name"].text(), outputs[0]);
  StringRef name = spec["input"] ? spec["input"].text() : outputs[0];
  if (!values.contains(name))
    fail("the model has no value '{0}'{1}", name,
         suggestion(name, std::vector<std::string>(outputs.begin(), outputs.end())));
  if (spec["name"].text() == "cross_entropy" && isProbabilities(values.at(name)))
    fail("cross_entropy takes logits, but '{0}' comes from a Softmax; name that node's input, as in --loss "
         "cross_entropy:VALUE",
         name);
  return values.at(name);
}

/// Applies a loss of the library to `prediction` and a new input.
Tensor compare(Graph &graph, const Field &spec, Tensor prediction) {
  StringRef name = spec["name"].text(), targetName = spec["target"] ? spec["target"].text() : "target";
  if (graph.find(targetName))
    fail(R"(the model has a '{0}' already; name another input, as in {{"name": "{1}", "target": "labels"})", targetName,
         name);
  bool takesClasses = name == "cross_entropy" || name == "nll_loss" || name == "multi_margin_loss";
  if (takesClasses) {
    requireRank(prediction, 1, abi::maxRank, "the prediction");
    if (prediction.rank() > 1)
      prediction = movedim(prediction, spec["class_dim"] ? spec["class_dim"].integer() : 1, 1);
    graph.input(targetName, select(prediction, prediction.rank() > 1, 0).shape(), DType::int64);
  } else {
    graph.input(targetName, prediction.shape(), prediction.dtype());
  }
  Json target = targetName.str();
  Arguments arguments = keywordsOf(spec, {"name", "input", "target", takesClasses ? "class_dim" : "name"});
  arguments.subject = prediction;
  arguments.positional = {Field(target, "the target")};
  return invoke(ops, name, arguments).tensors[0];
}

} // namespace

Tensor addLoss(Graph &graph, StringRef option, const llvm::StringMap<Tensor> &values, ArrayRef<StringRef> outputs) {
  if (option.empty())
    return {};
  std::vector<std::string> losses = lossNames();
  Tensor loss;
  about("--loss", [&] {
    auto [function, input] = option.split(':');
    bool isFunction = llvm::is_contained(losses, function);
    if (!isFunction && values.contains(option)) {
      loss = values.at(option);
      graph.loss(graph.find(option) ? loss : graph.define(option, loss));
      return;
    }
    Json json = specOf(isFunction ? function : option);
    if (isFunction && !input.empty())
      json["input"] = input.str();
    Field spec(json, "the loss");
    if (StringRef name = spec["name"].text(); !llvm::is_contained(losses, name))
      fail("'{0}' is no loss and no value of the model{1}", name, suggestion(name, losses));
    Tensor prediction = predictionOf(spec, values, outputs);
    loss = graph.within("loss", spec["name"].text(), [&] { return compare(graph, spec, prediction); });
    graph.loss(loss);
  });
  return loss;
}

void addOptimizer(Graph &graph, StringRef option) {
  if (option.empty())
    return;
  about("--optimizer", [&] {
    std::vector<std::string> names = optimizers.names();
    auto named = llvm::find_if(names, [&](StringRef name) { return name.equals_insensitive(option); });
    Json json = specOf(named == names.end() ? option : *named);
    readOptimizer(graph, Field(json, "the optimizer"));
  });
}

} // namespace gradc::importer
