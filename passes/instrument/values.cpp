#include "passes/instrument/values.h"

#include "ir/builder/model.h"
#include "ir/builder/spelling.h"
#include "ir/graph/names.h"
#include "ir/graph/origin.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Regex.h"

#include <set>

using namespace mlir;

namespace gradc {
namespace {

constexpr StringLiteral gradientSuffix = ".grad";

/// Only `*` is special, as names often have brackets.
llvm::Regex regexOf(StringRef pattern) {
  return {"^" + llvm::join(llvm::map_to_vector(llvm::split(pattern, '*'), llvm::Regex::escape), ".*") + "$"};
}

class Exposer {
public:
  explicit Exposer(EntryOp entry) : entry(entry), named(namedValues(entry)), grad(gradientOfLoss(entry)) {}

  /// Returns whether `word` finds anything.
  bool want(StringRef word) {
    if (want(word, /*gradient=*/false, /*exactly=*/true))
      return true;
    bool gradient = word.consume_back(gradientSuffix);
    return want(word, gradient, /*exactly=*/true) || want(word, gradient, /*exactly=*/false);
  }

  [[noreturn]] void refuse(StringRef word) {
    Location file = entry.getLoc();
    if (namesInOrder(entry->getParentOfType<ModuleOp>()).empty())
      throw UserError(errorMessage(file, "its values have no names; of the dumps, only 'graph' keeps them, unedited"));
    for (EntryOp other : entry->getParentOfType<ModuleOp>().getOps<EntryOp>())
      if (Exposer(other).want(word))
        throw UserError(errorMessage(file, entry.getName() + " does not compute '" + word + "', but --entry " +
                                               other.getName() + " does"));
    StringRef suffix = word.ends_with(gradientSuffix) ? gradientSuffix : "";
    auto names = llvm::map_to_vector(named, [&](const NamedValue &one) { return (one.name + suffix).str(); });
    if (llvm::is_contained(names, word))
      throw UserError(errorMessage(file, "there is no '" + word + "': a gradient needs a float value, and a loss"));
    throw UserError(errorMessage(file, "no entry point computes a value '" + word + "'" + suggestion(word, names)));
  }

  std::vector<Exposed> expose() {
    std::vector<Exposed> exposed;
    SmallVector<Value> values, inputs;
    for (size_t number : wanted[false]) {
      exposed.push_back({named[number].name.str(), named[number].value.getLoc(), false});
      values.push_back(named[number].value);
    }
    for (size_t number : llvm::reverse(wanted[true])) {
      auto [name, value] = named[number];
      exposed.push_back({(name + gradientSuffix).str(), inPhase(Phase::backward, value.getLoc()), true});
      inputs.push_back(value);
    }
    llvm::append_range(values, gradientsFor(inputs));

    SmallVector<StringRef> outputs(entry.getOutputs().getAsValueRange<StringAttr>());
    llvm::StringSet<> present(llvm::from_range, outputs);
    for (auto [one, value] : llvm::zip_equal(exposed, values)) {
      if (!present.insert(one.name).second)
        continue;
      outputs.push_back(one.name);
      cast<YieldOp>(entry.getBody()->getTerminator()).getValuesMutable().append(value);
    }
    entry.setOutputsAttr(Builder(entry).getStrArrayAttr(outputs));
    return exposed;
  }

private:
  bool want(StringRef word, bool gradient, bool exactly) {
    if (gradient && !grad)
      return false;
    DenseSet<Value> trained, reached;
    if (gradient && !exactly) {
      trained = requiringGradient(entry, grad.getInputs());
      reached = reachedByGradient(grad.getOutput());
    }
    llvm::Regex pattern = regexOf(word);
    bool found = false;
    for (auto [number, one] : llvm::enumerate(named)) {
      // In an ONNX file, a node and its result have different names.
      bool matches = exactly
                         ? one.name == word
                         : pattern.match(one.name) || (isNodeResult(one) && originOf(one.value.getLoc()).node == word);
      bool suits = exactly    ? !gradient || isFloat(dtypeOf(one.value.getType()))
                   : gradient ? trained.contains(one.value) && reached.contains(one.value)
                              : isNodeResult(one);
      if (matches && suits)
        wanted[gradient].insert(number);
      found |= matches && suits;
    }
    return found;
  }

  /// They come from the backward pass that is there already.
  ValueRange gradientsFor(ArrayRef<Value> more) {
    if (more.empty())
      return {};
    SmallVector<Value> inputs =
        llvm::to_vector(llvm::concat<const Value>(llvm::to_vector_of<Value>(grad.getInputs()), more));
    OpBuilder builder(grad);
    auto wider =
        GradOp::create(builder, grad.getLoc(), ValueRange(inputs).getTypes(), grad.getOutput(), grad.getSeed(), inputs);
    grad.replaceAllUsesWith(wider.getResults().drop_back(more.size()));
    std::exchange(grad, wider).erase();
    return wider.getResults().take_back(more.size());
  }

  EntryOp entry;
  std::vector<NamedValue> named;
  GradOp grad;
  /// Places in `named`: for values, and for gradients.
  std::set<size_t> wanted[2];
};

} // namespace

void exposeValues(ModuleOp graph, const std::optional<std::string> &name, ArrayRef<std::string> wanted) {
  auto entries = llvm::to_vector(graph.getOps<EntryOp>());
  for (EntryOp entry : entries) {
    if (entry.getName() != name.value_or(entries[0].getName().str()))
      continue;
    Exposer exposer(entry);
    for (StringRef word : wanted)
      if (!exposer.want(word))
        exposer.refuse(word);
    exposer.expose();
  }
}

std::vector<Exposed> exposeValues(EntryOp entry) {
  Exposer exposer(entry);
  exposer.want("*");
  exposer.want("*.grad");
  return exposer.expose();
}

DenseSet<Value> requiringGradient(EntryOp entry, ValueRange leaves) {
  DenseSet<Value> found(leaves.begin(), leaves.end());
  for (Operation &op : *entry.getBody())
    if (!isa<DetachOp>(op) && llvm::any_of(op.getOperands(), [&](Value operand) { return found.contains(operand); }))
      for (Value result : op.getResults())
        if (isFloat(dtypeOf(result.getType())))
          found.insert(result);
  return found;
}

GradOp gradientOfLoss(EntryOp entry) {
  auto grads = llvm::to_vector(entry.getOps<GradOp>());
  return entry.getTraining() && entry.getLoss() && !grads.empty() ? grads.back() : nullptr;
}

} // namespace gradc
