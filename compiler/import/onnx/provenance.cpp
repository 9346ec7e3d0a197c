#include "compiler/import/onnx/provenance.h"

#include "ir/ops/support/ops.h"

#include "llvm/ADT/StringExtras.h"

using llvm::StringRef;

namespace gradc::importer {
namespace {

template <typename Additions>
std::string metadataOf(const google::protobuf::MessageLite &message, StringRef key) {
  auto additions = additionsOf<Additions>(message);
  for (const auto &entry : additions.metadata_props())
    if (entry.key() == key)
      return entry.value();
  return "";
}

/// What PyTorch's default exporter records of a module's parameters and buffers.
std::string signatureOf(onnx::GraphProto &message) {
  // The weights step aside, since reading the additions copies the message.
  google::protobuf::RepeatedPtrField<onnx::TensorProto> weights;
  weights.Swap(message.mutable_initializer());
  std::string text = metadataOf<onnx::additions::Graph>(message, "pkg.torch.export.ExportedProgram.graph_signature");
  weights.Swap(message.mutable_initializer());
  return text;
}

/// PyTorch names a value after its op, as in "expand_3". Those inside an op's translation are called "val".
StringRef stemOf(StringRef name) { return name.rtrim("_0123456789"); }

/// Ops that keep each element at most once, and change none.
constexpr StringRef rearranging[] = {"_to_copy",  "_unsafe_view", "alias",     "clone",     "contiguous",
                                     "flatten",   "getitem",      "numpy_t",   "permute",   "reshape",
                                     "select",    "slice",        "squeeze",   "t",         "to",
                                     "transpose", "type_as",      "unflatten", "unsqueeze", "view"};
/// Values that give a rearrangement only its sizes. A recurrent layer's weights take theirs from its first state.
constexpr StringRef helping[] = {"val", "zeros", "new_zeros"};
/// Ops whose translations only rearrange their weights.
constexpr StringRef layers[] = {
    "conv1d",     "conv2d", "conv3d", "convolution", "group_norm",        "gru",
    "layer_norm", "linear", "lstm",   "prelu",       "native_group_norm", "native_layer_norm"};

bool isStatistic(StringRef name) {
  return llvm::any_of(std::array{"running_mean", "running_var", "moving_mean", "moving_variance"},
                      [&](StringRef word) { return name.contains(word); });
}

} // namespace

Provenance::Provenance(onnx::ModelProto &model) : fromPyTorch(model.producer_name() == "pytorch") {
  readRoles(model);
  if (roles.empty() || listsTrained)
    return;
  const onnx::GraphProto &graph = model.graph();
  llvm::StringMap<std::string> readers = readNodes(graph);
  llvm::StringSet<> stored, held;
  for (const onnx::TensorProto &tensor : graph.initializer())
    stored.insert(tensor.name());
  for (const onnx::ValueInfoProto &value : graph.value_info()) {
    std::string sources = metadataOf<onnx::additions::ValueInfo>(value, "pkg.onnxscript.optimizer.folded_from");
    if (sources.empty() || !stored.contains(value.name()) || roles.contains(value.name()))
      continue;
    recordsFolds = true;
    held.insert_range(llvm::split(sources, '\''));
    readFold(value.name(), sources, readers.lookup(value.name()));
  }
  for (const auto &[name, isParameter] : roles)
    if (isParameter && !stored.contains(name) && !held.contains(name))
      lost.push_back(name.str());
  llvm::sort(lost);
}

void Provenance::readRoles(onnx::ModelProto &model) {
  for (const onnx::TrainingInfoProto &step : model.training_info())
    for (const auto &binding : step.update_binding())
      listsTrained = roles[binding.key()] = true;
  if (listsTrained)
    return;
  // An entry is like "p_fc_weight: PARAMETER target='fc.weight'". Before PyTorch 2.8 it starts with "InputSpec(".
  std::string signature = signatureOf(*model.mutable_graph());
  for (StringRef line : llvm::split(signature, '\n'))
    for (StringRef entry : llvm::split(line, "InputSpec("))
      if (auto [kind, rest] = entry.split(" target='"); !rest.empty())
        roles.try_emplace(rest.split('\'').first, kind.contains("PARAMETER"));
  // Tools that rebuild a graph lose its signature, but may keep its values' notes.
  for (const auto *values : {&model.graph().value_info(), &model.graph().input()})
    for (const onnx::ValueInfoProto &value : *values) {
      auto kind = metadataOf<onnx::additions::ValueInfo>(value, "pkg.torch.export.graph_signature.InputSpec.kind");
      if (!kind.empty() && kind != "USER_INPUT")
        roles.try_emplace(value.name(), kind == "PARAMETER");
    }
}

llvm::StringMap<std::string> Provenance::readNodes(const onnx::GraphProto &graph) {
  llvm::StringMap<std::string> readers;
  llvm::StringSet<> present;
  for (const onnx::TensorProto &tensor : graph.initializer())
    present.insert(tensor.name());
  for (const onnx::NodeProto &node : graph.node()) {
    // As in "%add : [num_users=1] = call_function[target=torch.ops.aten.add.Tensor](args = (%x, %detach), ...".
    std::string call = metadataOf<onnx::additions::Node>(node, "pkg.torch.onnx.fx_node");
    auto [op, rest] = StringRef(call).split("target=torch.ops.aten.").second.split('.');
    present.insert_range(node.output());
    for (const std::string &input : node.input())
      readers[input] = op;
    // The arguments are the table, the indices and `padding_idx`.
    StringRef third = rest.split("args = (").second.split(", ").second.split(", ").second;
    if (int64_t padding = 0; op == "embedding" && node.op_type() == "Gather" && !third.consumeInteger(10, padding))
      for (const std::string &output : node.output())
        paddings[output] = padding;
    if (op == "detach") {
      detached.insert_range(node.output());
      continue;
    }
    llvm::SmallVector<StringRef> arguments;
    for (StringRef part : llvm::drop_begin(llvm::split(rest, '%')))
      arguments.push_back(part.take_while([](char c) { return llvm::isAlnum(c) || c == '_'; }));
    if (llvm::none_of(arguments, [&](StringRef name) { return stemOf(name) == "detach" && !present.contains(name); }))
      continue;
    // What stands in for the missing argument is an input that the call does not name, or one that it also names.
    auto unnamed = llvm::filter_to_vector(
        node.input(), [&](StringRef input) { return !llvm::is_contained(arguments, input) && stemOf(input) != "val"; });
    if (unnamed.empty())
      llvm::append_range(onceDetached, node.input());
    llvm::append_range(onceDetached, unnamed);
  }
  return readers;
}

void Provenance::readFold(StringRef name, StringRef sources, StringRef reader) {
  Fold fold;
  bool isDetached = false;
  // `sources` is a Python list that has every value on the way.
  llvm::SmallVector<StringRef> steps{name};
  for (StringRef item : llvm::split(sources, ", "))
    steps.push_back(item.trim("[']"));
  for (StringRef step : steps) {
    StringRef stem = stemOf(step);
    if (roles.lookup(step))
      fold.parameters.push_back(step.str());
    else if (roles.contains(step))
      fold.ingredient = ("the buffer '" + step + "'").str();
    else if (stem == "detach")
      isDetached = true;
    else if (stem == "expand")
      fold.isExpanded = true;
    else if (!llvm::is_contained(helping, stem) && !llvm::is_contained(rearranging, stem) && fold.ingredient.empty())
      fold.ingredient = ("the op '" + stem + "'").str();
  }
  if (fold.ingredient.empty() && stemOf(name) == "val" && !reader.empty() && !llvm::is_contained(layers, reader))
    fold.ingredient = ("a part of the op '" + reader + "'").str();
  if (!fold.parameters.empty() && !(isDetached && fold.ingredient.empty()))
    folds.emplace(name, fold);
}

Tensor Provenance::withGradientOf(StringRef name, Tensor result, Tensor indices) const {
  if (auto padding = paddings.find(name); padding != paddings.end() && indices && indices.rank() + 1 == result.rank())
    return where(unsqueeze(indices, -1) == padding->second, detach(result), result);
  return detached.contains(name) ? detach(result) : result;
}

Origin Provenance::originOf(StringRef name, Tensor constant) const {
  if (auto found = roles.find(name); found != roles.end())
    return found->second ? Origin::parameter : Origin::constant;
  if (listsTrained || isStatistic(name))
    return Origin::constant;
  // A convolution that takes in a batch norm gets a bias that is named after its weight.
  if (folds.contains(name) || (name.ends_with("_bias") && roles.contains(name.drop_back(strlen("_bias")))))
    return Origin::parameter;
  // Older exporters do not record folds, so a parameter that is missing may be anywhere.
  if (!roles.empty())
    return recordsFolds || lost.empty() ? Origin::constant : Origin::computed;
  if (name.starts_with("/") || name.starts_with("val_"))
    return Origin::computed;
  return constant.rank() > 0 || fromPyTorch ? Origin::parameter : Origin::constant;
}

bool Provenance::isOwnName(StringRef name) const {
  return roles.contains(name) ||
         (roles.empty() && fromPyTorch && !isAnonymous(name) && !name.starts_with("/") && !name.starts_with("val_"));
}

bool Provenance::isAnonymous(StringRef name) const {
  return fromPyTorch && roles.empty() && (name.starts_with("onnx::") || llvm::all_of(name, llvm::isDigit));
}

} // namespace gradc::importer
