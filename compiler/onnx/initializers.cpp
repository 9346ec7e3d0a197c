#include "compiler/onnx/initializers.h"

#include "ir/spelling.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/GlobPattern.h"

using namespace mlir;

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

/// Whether the result of `op` holds nothing but elements of its operands.
bool rearranges(Operation *op) { return isa<View, CastOp, ConcatOp>(op); }

/// The nodes that compute with each part of a tensor. A part is named by the slices that lead to it.
class Readers {
public:
  Readers(Value tensor, const DenseSet<Value> &reached) : reached(reached) { visit(tensor, ""); }

  /// Two nodes that read the same elements, or none.
  SmallVector<StringRef, 2> sharing() const {
    for (const auto &[part, own] : parts) {
      SetVector<StringRef> nodes = own;
      for (auto inner = parts.upper_bound(part); inner != parts.end() && inner->first.starts_with(part); ++inner)
        nodes.insert_range(inner->second);
      if (nodes.size() > 1)
        return {nodes[0], nodes[1]};
    }
    return {};
  }

private:
  void visit(Value value, const std::string &part) {
    if (!seen.insert(value).second)
      return;
    for (Operation *user : value.getUsers()) {
      if (llvm::none_of(user->getResults(), [&](Value result) { return reached.contains(result); }))
        continue;
      if (auto slice = dyn_cast<SliceOp>(user))
        visit(slice, llvm::formatv("{0}{1};", part, llvm::iterator_range(slice.getStarts())));
      else if (rearranges(user))
        visit(user->getResult(0), part);
      else if (auto node = user->getLoc()->findInstanceOf<NameLoc>())
        parts[part].insert(node.getName().getValue());
    }
  }

  const DenseSet<Value> &reached;
  DenseSet<Value> seen;
  std::map<std::string, SetVector<StringRef>> parts;
};

} // namespace

Initializers::Initializers(Graph &graph, onnx::ModelProto &model)
    : graph(graph), fromPyTorch(model.producer_name() == "pytorch") {
  std::string signature = signatureOf(*model.mutable_graph());
  // Its lines are like "p_fc_weight: PARAMETER target='fc.weight'".
  for (StringRef line : llvm::split(signature, '\n'))
    if (auto [kind, rest] = line.split(" target='"); !rest.empty())
      recorded[rest.split('\'').first] = kind.ends_with("PARAMETER");
  if (recorded.empty())
    return;
  for (const onnx::ValueInfoProto &value : model.graph().value_info()) {
    std::string sources = metadataOf<onnx::additions::ValueInfo>(value, "pkg.onnxscript.optimizer.folded_from");
    if (sources.empty() || !recorded.try_emplace(value.name(), false).second)
      continue;
    for (StringRef source : llvm::split(sources, '\''))
      if (recorded.lookup(source)) {
        recorded[value.name()] = true;
        folds.emplace_back(source, value.name());
      }
  }
}

Initializers::Origin Initializers::originOf(StringRef name, Tensor constant) const {
  if (auto found = recorded.find(name); found != recorded.end())
    return found->second ? Origin::parameter : Origin::constant;
  if (!recorded.empty() || name.starts_with("/") || name.starts_with("val_"))
    return Origin::computed;
  return constant.rank() > 0 || fromPyTorch ? Origin::parameter : Origin::constant;
}

Tensor Initializers::declare(StringRef name, Tensor constant) {
  Origin origin = originOf(name, constant);
  if (!isFloat(constant.dtype()) || constant.numel() == 0 || (constant.rank() == 0 && origin != Origin::parameter))
    return constant;
  entries[printable(name)] = {constant, origin};
  return graph.parameter(printable(name), constant);
}

void Initializers::forEachBehind(Tensor value, function_ref<void(Entry &)> body) {
  SetVector<Value> values;
  if (value)
    values.insert(value.value());
  for (size_t i = 0; i < values.size(); ++i) {
    Operation *op = values[i].getDefiningOp();
    if (auto read = dyn_cast_if_present<ReadOp>(op); read && entries.contains(read.getState()))
      body(entries[read.getState()]);
    else if (op && rearranges(op))
      values.insert_range(op->getOperands());
  }
}

void Initializers::noteWeight(Tensor value) {
  forEachBehind(value, [](Entry &entry) { entry.isWeight = true; });
}

void Initializers::noteSetting(Tensor value) {
  forEachBehind(value, [](Entry &entry) { entry.isSetting = true; });
}

Tensor Initializers::fix(ReadOp read) {
  auto found = entries.find(read.getState());
  if (found == entries.end())
    return {};
  found->second.isSetting = true;
  return found->second.start;
}

llvm::StringSet<> Initializers::matching(ArrayRef<std::string> patterns, StringRef option) const {
  std::vector<std::string> names(entries.keys().begin(), entries.keys().end());
  llvm::sort(names);
  llvm::StringSet<> matched;
  for (const std::string &pattern : patterns) {
    std::optional<llvm::GlobPattern> glob = llvm::expectedToOptional(llvm::GlobPattern::create(pattern));
    auto matches = llvm::make_filter_range(names, [&](const std::string &name) {
      return name == pattern || name.starts_with(pattern + ".") || (glob && glob->match(name));
    });
    if (matches.empty())
      fail("{0}: no float initializer matches '{1}'{2}", option, pattern, suggestion(pattern, names));
    matched.insert_range(matches);
  }
  return matched;
}

void Initializers::freeze(ArrayRef<std::string> patterns) {
  llvm::StringSet<> chosen = matching(patterns, "--freeze");
  for (const auto &[name, entry] : entries) {
    bool learns = entry.origin == Origin::parameter || (entry.origin == Origin::computed && entry.isWeight);
    if (chosen.contains(name) || !learns || (entry.isSetting && !entry.isWeight))
      graph.freeze(name);
  }
}

void Initializers::checkCopies() const {
  llvm::StringSet<> trained;
  for (const Model::State &state : graph.states())
    if (state.role == abi::Role::parameter)
      trained.insert(state.name);
  for (const auto &[source, copy] : folds)
    if (trained.contains(source) && trained.contains(copy))
      fail("the exporter has folded '{0}' into '{1}' and kept both, so training would part them; export without "
           "optimizing, or --freeze one",
           source, copy);
}

void Initializers::checkSharing(Tensor loss, ArrayRef<std::string> tied) const {
  constexpr size_t mostListed = 10;
  llvm::StringSet<> allowed = matching(tied, "--tied");
  if (loss)
    checkCopies();
  DenseSet<Value> reached = loss ? reachedByGradient(loss) : DenseSet<Value>();
  std::vector<std::string> shared;
  for (const Model::State &state : graph.states()) {
    if (state.role != abi::Role::parameter)
      continue;
    if (loss && entries.at(state.name).isSetting)
      fail("'{0}' is both a weight and a fixed value such as a running mean, since the exporter merged equal "
           "initializers; export without optimizing, or --freeze it",
           state.name);
    SmallVector<StringRef, 2> nodes = Readers(state.read.value(), reached).sharing();
    if (!nodes.empty() && !allowed.contains(state.name))
      shared.push_back(llvm::formatv("\n  '{0}', in '{1}' and '{2}'", state.name, nodes[1], nodes[0]));
  }
  if (shared.size() > mostListed)
    shared = {llvm::join(ArrayRef(shared).take_front(mostListed), ""),
              llvm::formatv("\n  and {0} more", shared.size() - mostListed)};
  if (!shared.empty())
    fail("separate layers share an initializer:{0}\nExporters merge initializers that happen to be equal, and training "
         "those as one trains another model. If the layers really are tied, say so with --tied NAME. Otherwise "
         "--freeze NAME, or export without optimizing",
         llvm::join(shared, ""));
}

} // namespace gradc::importer
