#include "compiler/import/onnx/importer.h"

#include "compiler/import/json/field.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

using llvm::ArrayRef;
using llvm::StringRef;

namespace gradc::importer {
namespace {

constexpr int64_t newestOpset = 29, maxDepth = 100;

bool isStandard(StringRef domain) { return domain.empty() || domain == "ai.onnx"; }

int64_t opsetOf(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto> &imports, int64_t fallback) {
  for (const onnx::OperatorSetIdProto &import : imports)
    if (isStandard(import.domain()))
      return import.version();
  return fallback;
}

const Rule *ruleOf(const onnx::NodeProto &node) {
  static const llvm::StringMap<Rule> rules = [] {
    llvm::StringMap<Rule> all;
    for (const Rules &topic :
         {controlRules(), elementwiseRules(), indexingRules(), layerRules(), quantizationRules(), reductionRules(),
          samplingRules(), sequenceRules(), shapeRules(), signalRules(), windowRules()})
      for (const Rule &rule : topic)
        all.try_emplace(rule.op, rule);
    return all;
  }();
  auto found = rules.find(node.op_type());
  return isStandard(node.domain()) && found != rules.end() ? &found->second : nullptr;
}

void checkOpset(const Node &node, StringRef op) {
  if (node.opset < 1)
    fail("the file does not say which opset it uses");
  if (node.opset > newestOpset)
    fail("the file uses opset {0}, and the newest that gradc knows is {1}", node.opset, newestOpset);
  // These meant something else before opset 7, which brought NumPy's broadcasting.
  constexpr StringRef changed[] = {"BatchNormalization", "Dropout", "GRU", "LSTM", "PRelu", "RNN", "Tile", "Upsample"};
  if (node.opset < 7 && (llvm::is_contained(changed, op) || (node.has("broadcast") && node.has("axis"))))
    fail("opset {0} is too old for this op; convert the file to opset 7 or later", node.opset);
}

/// Whether `result` takes float arithmetic, beyond moving, choosing and converting the elements of `inputs`.
bool takesArithmetic(Tensor result, ArrayRef<Tensor> inputs) {
  llvm::SetVector<mlir::Value> values;
  values.insert(result.value());
  for (size_t i = 0; i < values.size(); ++i) {
    mlir::Operation *op = values[i].getDefiningOp();
    if (!op || llvm::any_of(inputs, [&](Tensor input) { return input.value() == values[i]; }))
      continue;
    auto scatter = mlir::dyn_cast<ScatterOp>(op);
    bool moves =
        mlir::isa<View, CastOp, CheckOp, ConcatOp, ConstantOp, MappedOp, ExtremeOp, GatherOp, MaxOp, MinOp, SelectOp>(
            op) ||
        (scatter && scatter.getCombiner() == Combiner::replace);
    if (!moves && isFloat(dtypeOf(values[i].getType())))
      return true;
    values.insert_range(op->getOperands());
  }
  return false;
}

} // namespace

Tensor Frame::value(StringRef name) const {
  for (const Frame *frame = this; frame; frame = frame->outer)
    if (auto found = frame->values.find(name); found != frame->values.end())
      return found->second;
  fail("'{0}' is no input, no initializer, and no result of an earlier node", printable(name));
}

void Frame::define(StringRef name, Tensor value) {
  if (!values.try_emplace(name, value).second)
    fail("'{0}' is defined twice", printable(name));
}

Importer::Importer(Graph &graph, onnx::ModelProto &model, StringRef path)
    : path(path), initializers(graph, model), top{opsetOf(model.opset_import(), 0)}, graph(graph), model(model),
      constantsAndState([this](ReadOp read) { return initializers.fix(read); }) {
  for (const onnx::FunctionProto &function : model.functions()) {
    auto additions = additionsOf<onnx::additions::Function>(function);
    functions[{function.domain(), function.name(), additions.overload()}] = {
        &function, additions, opsetOf(function.opset_import(), top.opset)};
  }
  for (const onnx::ValueInfoProto &output : model.graph().output())
    used.insert(output.name());

  std::map<std::string, int> unsupported;
  survey(model.graph().node(), unsupported, 0);
  auto counted = llvm::map_to_vector(unsupported, [](const auto &op) -> std::string {
    return llvm::formatv("{0} ({1} node{2})", op.first, op.second, op.second == 1 ? "" : "s");
  });
  if (!counted.empty())
    fail("these ops are not supported: {0}", llvm::join(counted, ", "));
  if (model.graph().sparse_initializer_size() > 0)
    fail("sparse initializers are not supported");
}

const Function *Importer::functionOf(const onnx::NodeProto &node) const {
  if (functions.empty() || ruleOf(node))
    return nullptr;
  auto found = functions.find({node.domain(), node.op_type(), additionsOf<onnx::additions::Node>(node).overload()});
  return found == functions.end() ? nullptr : &found->second;
}

void Importer::survey(const Nodes &nodes, std::map<std::string, int> &unsupported, int depth) {
  if (depth > maxDepth)
    fail("functions and subgraphs nest more than {0} deep", maxDepth);
  for (const onnx::NodeProto &node : nodes) {
    used.insert_range(node.input());
    for (const onnx::AttributeProto &attribute : node.attribute()) {
      survey(attribute.g().node(), unsupported, depth + attribute.has_g());
      for (const onnx::ValueInfoProto &output : attribute.g().output())
        used.insert(output.name());
    }
    const Function *function = functionOf(node);
    if (function && surveyed.insert(function).second)
      survey(function->message->node(), unsupported, depth + 1);
    else if (!function && !ruleOf(node))
      ++unsupported[printable((isStandard(node.domain()) ? "" : node.domain() + ".") + node.op_type())];
  }
}

void Importer::build() {
  for (const onnx::TensorProto &tensor : model.graph().initializer())
    if (used.contains(tensor.name()))
      graph.within(printable(tensor.name()), "initializer",
                   [&] { top.define(tensor.name(), initializers.declare(tensor.name(), readTensor(tensor, path))); });
  buildNodes(model.graph().node(), top);
}

std::string Importer::labelOf(const onnx::NodeProto &node) {
  std::string label = printable(!node.name().empty() || node.output().empty() ? node.name() : node.output(0));
  int uses = ++labels[label];
  return uses == 1 && !label.empty() ? label : label + "#" + std::to_string(uses);
}

void Importer::buildNodes(const Nodes &nodes, Frame &frame) {
  llvm::SaveAndRestore nested(depth, depth + 1);
  if (depth > maxDepth)
    fail("functions and subgraphs nest more than {0} deep", maxDepth);
  built += nodes.size() + 1;
  if (built > maxNodes)
    fail("with its functions and loops written out, the model has more than {0} nodes", maxNodes);
  for (const onnx::NodeProto &message : nodes)
    graph.within(labelOf(message), printable(message.op_type()), [&] {
      Node node(*this, frame, message, frame.opset);
      TensorList results;
      if (const Rule *rule = ruleOf(message)) {
        checkOpset(node, rule->op);
        results = buildOp(*rule, node);
      } else if (const Function *function = functionOf(message)) {
        results = buildCall(*function, node);
      } else {
        fail("the op is not supported");
      }
      for (auto [i, name] : llvm::enumerate(message.output())) {
        if (name.empty())
          continue;
        if (i < results.size() && results[i]) {
          if (&frame == &top)
            results[i] = initializers.provenance.withGradientOf(name, results[i], node.optional(1));
          frame.define(name, constants.folded(results[i]));
          if (&frame == &top)
            graph.label(printable(name), frame.value(name));
        } else if (used.contains(name)) {
          fail("its output {0}, '{1}', is not supported", i, printable(name));
        }
      }
    });
}

TensorList Importer::buildOp(const Rule &rule, const Node &node) {
  auto apply = [&](const Node &each) { return rule.one ? TensorList{rule.one(each)} : rule.many(each); };
  TensorList results = apply(node);
  // The nodes of a subgraph keep their own types, and ONNX says in which type QuantizeLinear divides.
  constexpr StringRef typed[] = {"If", "Loop", "Scan", "QuantizeLinear"};
  auto holdsHalves = [](Tensor input) { return input && isHalf(input.dtype()); };
  if (llvm::none_of(node.inputs, holdsHalves) || llvm::is_contained(typed, rule.op))
    return results;
  // The op is built again in float32, so that nothing overflows or rounds inside it. The first build gave the types.
  Node wide = node;
  for (Tensor &input : llvm::make_filter_range(wide.inputs, holdsHalves))
    input = constants.folded(widen(input));
  TensorList wideResults = apply(wide);
  for (auto [result, wideResult] : llvm::zip_equal(results, wideResults))
    if (result && takesArithmetic(result, node.inputs))
      result = convert(wideResult, result.dtype());
  return results;
}

TensorList Importer::buildCall(const Function &function, const Node &node) {
  const onnx::FunctionProto &body = *function.message;
  if (node.inputs.size() > body.input_size())
    fail("the function takes {0} inputs, but the node has {1}", body.input_size(), node.inputs.size());
  Frame frame{.opset = function.opset, .caller = &node, .function = &function};
  for (auto [i, name] : llvm::enumerate(body.input()))
    frame.define(name, node.optional(i));
  used.insert_range(body.output());
  buildNodes(body.node(), frame);
  return TensorList(llvm::map_range(body.output(), [&](StringRef name) { return frame.value(name); }));
}

TensorList Importer::buildSubgraph(const onnx::GraphProto &body, const Frame &outer, ArrayRef<Tensor> arguments) {
  if (arguments.size() != body.input_size())
    fail("its graph takes {0} inputs, but gets {1}", body.input_size(), arguments.size());
  Frame frame{outer.opset, &outer, outer.caller, outer.function};
  for (auto [input, argument] : llvm::zip_equal(body.input(), arguments))
    frame.define(input.name(), argument);
  for (const onnx::TensorProto &tensor : body.initializer())
    frame.define(tensor.name(), readTensor(tensor, path));
  buildNodes(body.node(), frame);
  TensorList results;
  for (const onnx::ValueInfoProto &output : body.output())
    if (!results.emplace_back(frame.value(output.name())))
      fail("its graph returns '{0}', which is left out", printable(output.name()));
  return results;
}

const Numbers &Importer::require(Tensor value, const llvm::Twine &what) {
  const Numbers *elements = constantsAndState.elementsOf(value);
  if (!elements)
    fail("{0} must be known when the model is compiled, but does not follow from shapes and constants", what.str());
  return *elements;
}

void Importer::forgetValues() {
  constants.forget();
  constantsAndState.forget();
}

} // namespace gradc::importer
