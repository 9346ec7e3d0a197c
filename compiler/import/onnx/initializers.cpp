#include "compiler/import/onnx/initializers.h"

#include "ir/builder/spelling.h"
#include "ir/graph/mapped_elements.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/GlobPattern.h"

using namespace mlir;

namespace gradc::importer {
namespace {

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

/// Whether `constant` is several copies of one slice along `dim`.
bool repeatsAlong(Tensor constant, int64_t dim) {
  ElementsAttr elements = knownElements(constant);
  if (constant.size(dim) == 1 || isa<SplatElementsAttr>(elements))
    return constant.size(dim) > 1;
  size_t slice = product(shapeOf(constant.value()).drop_front(dim + 1)) * abi::sizeOf(constant.dtype());
  size_t block = slice * constant.size(dim);
  for (ArrayRef<char> rest = rawBytesOf(elements); !rest.empty(); rest = rest.drop_front(block))
    if (rest.take_front(block - slice) != rest.slice(slice, block - slice))
      return false;
  return true;
}

/// Whether a tenth or more of a float constant is zeros, but not all.
bool isMasked(Tensor constant) {
  DenseElementsAttr elements = inMemory(knownElements(constant));
  auto isZero = [](const llvm::APFloat &number) { return number.isZero(); };
  return !elements.isSplat() && 10 * llvm::count_if(elements.getValues<llvm::APFloat>(), isZero) >= constant.numel();
}

/// One line for each of the first few `items`.
std::string itemized(ArrayRef<std::string> items) {
  constexpr size_t mostListed = 10;
  std::string text = "\n  " + llvm::join(items.take_front(mostListed), "\n  ");
  return items.size() > mostListed ? llvm::formatv("{0}\n  and {1} more", text, items.size() - mostListed) : text;
}

} // namespace

Tensor Initializers::declare(StringRef name, Tensor constant) {
  Origin origin = provenance.originOf(name, constant);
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
  llvm::append_range(names, provenance.lost);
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

void Initializers::freeze(ArrayRef<std::string> frozen, ArrayRef<std::string> unfrozen) {
  llvm::StringSet<> barred = matching(frozen, "--freeze"), chosen = matching(unfrozen, "--unfreeze");
  for (const std::string &name : provenance.lost)
    if (!barred.contains(name) && !provenance.isOfBatchNorm(name))
      dropped.push_back("'" + printable(name) + "'");
  for (auto &[name, entry] : entries) {
    entry.isUnfrozen = chosen.contains(name);
    bool learns = entry.origin == Origin::parameter || (entry.origin == Origin::computed && entry.isWeight);
    if (barred.contains(name) || !(learns || entry.isUnfrozen) || (entry.isSetting && !entry.isWeight))
      graph.freeze(name);
  }
}

std::vector<StringRef> Initializers::trainedBy(Tensor loss) const {
  DenseSet<Value> reached = loss ? reachedByGradient(loss) : DenseSet<Value>();
  std::vector<StringRef> trained;
  for (const Model::State &state : graph.states())
    if (state.role == abi::Role::parameter && (!loss || reached.contains(state.read.value())))
      trained.emplace_back(state.name);
  return trained;
}

std::string Initializers::distortionOf(StringRef name, int64_t rows) const {
  const Entry &entry = entries.at(name);
  if (entry.isUnfrozen || provenance.isOwnName(name))
    return "";
  Tensor start = entry.start;
  auto repeated =
      llvm::filter_to_vector(llvm::seq(start.rank()), [&](int64_t dim) { return repeatsAlong(start, dim); });
  if (auto found = provenance.folds.find(name); found != provenance.folds.end()) {
    const Fold &fold = found->second;
    std::string sources = printable(llvm::join(fold.parameters, "', '"));
    if (!fold.ingredient.empty())
      return llvm::formatv("is computed from '{0}' with {1}", sources, printable(fold.ingredient));
    return fold.isExpanded && !repeated.empty() ? "holds copies of '" + sources + "', which would drift apart" : "";
  }
  bool isPerRow = start.rank() > 1 && llvm::any_of(repeated, [&](int64_t dim) { return start.size(dim) == rows; });
  if (isPerRow && !(entry.isWeight && start.splat()))
    return llvm::formatv("holds a copy for each of the {0} rows, which would drift apart", rows);
  if (provenance.isAnonymous(name) && !entry.isWeight)
    return "is computed from parameters or from buffers, and the file does not say which";
  if (provenance.isAnonymous(name) && isMasked(start))
    return "has many zeros, so it may be a weight times a mask";
  return "";
}

void Initializers::checkCopies(ArrayRef<StringRef> trained) const {
  llvm::StringMap<StringRef> holders;
  for (StringRef name : trained)
    holders[name] = name;
  for (StringRef copy : trained) {
    auto fold = provenance.folds.find(copy);
    if (fold == provenance.folds.end() || entries.at(copy).isUnfrozen)
      continue;
    for (StringRef source : fold->second.parameters)
      if (auto [holder, isFirst] = holders.try_emplace(source, copy); !isFirst)
        fail("the exporter has folded '{0}' into '{1}'{2} and kept both, so training would part them; export with "
             "optimize=False, or --freeze one, or --unfreeze '{1}' to train it by itself",
             printable(source), copy, holder->second == source ? "" : " and '" + holder->second.str() + "'");
  }
}

void Initializers::checkExport(Tensor loss, const llvm::StringMap<Tensor> &values, int64_t rows) const {
  std::vector<StringRef> trained = trainedBy(loss);
  checkCopies(trained);
  std::vector<std::string> distorted;
  for (StringRef name : trained)
    if (std::string cause = distortionOf(name, rows); !cause.empty())
      distorted.push_back(llvm::formatv("'{0}' {1}", name, cause));
  if (!distorted.empty())
    fail("training these initializers would not train the model that was exported:{0}\nExport without folding "
         "constants: with optimize=False, or with do_constant_folding=False if dynamo=False. Otherwise --freeze NAME, "
         "or --unfreeze NAME to train it as it is stored",
         itemized(distorted));

  DenseSet<Value> reached = reachedByGradient(loss);
  for (const std::string &name : provenance.onceDetached)
    if (Tensor value = values.lookup(name); value && reached.contains(value.value()))
      if (std::vector<StringRef> behind = trainedBy(value); !behind.empty())
        fail("the exporter has removed a detach near '{0}', so a gradient would flow through it to '{1}'; export with "
             "optimize=False, which keeps it",
             printable(name), behind.front());
}

void Initializers::checkDropped() const {
  if (!dropped.empty())
    fail("the exporter has left out these parameters, so they would not be trained:{0}\nIt drops a bias of zeros and a "
         "factor of one. Export with optimize=False, or --freeze NAME to train without it",
         itemized(dropped));
}

void Initializers::checkSharing(Tensor loss, ArrayRef<std::string> tied) const {
  llvm::StringSet<> allowed = matching(tied, "--tied");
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
    if (!nodes.empty() && !allowed.contains(state.name) && !provenance.keepsParametersApart())
      shared.push_back(llvm::formatv("'{0}', in '{1}' and '{2}'", state.name, nodes[1], nodes[0]));
  }
  if (!shared.empty())
    fail("separate layers share an initializer:{0}\nExporters merge initializers that happen to be equal, and training "
         "those as one trains another model. If the layers really are tied, say so with --tied NAME. Otherwise "
         "--freeze NAME, or export without optimizing",
         itemized(shared));
}

std::vector<std::string> Initializers::summary(Tensor loss) const {
  std::vector<StringRef> names = trainedBy(loss);
  llvm::StringSet<> isTrained(llvm::from_range, names);
  std::vector<std::string> trained, fixed;
  for (const Model::State &state : graph.states()) {
    if (!entries.contains(state.name))
      continue;
    auto fold = provenance.folds.find(state.name);
    std::string sources =
        fold == provenance.folds.end() ? "" : " (from " + printable(llvm::join(fold->second.parameters, " and ")) + ")";
    (isTrained.contains(state.name) ? trained : fixed).push_back(state.name + sources);
  }
  std::vector<std::string> lines{"trained: " + (trained.empty() ? "nothing" : llvm::join(trained, ", "))};
  if (!fixed.empty())
    lines.push_back("not trained: " + llvm::join(fixed, ", "));
  if (!provenance.lost.empty())
    lines.push_back("parameters that the exporter merged into others or left out: " +
                    printable(llvm::join(provenance.lost, ", ")));
  return lines;
}

} // namespace gradc::importer
