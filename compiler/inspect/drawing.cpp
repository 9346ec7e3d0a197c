#include "compiler/inspect/drawing.h"

#include "compiler/driver/files.h"
#include "passes/passes.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Program.h"

using namespace mlir;
using llvm::formatv;

namespace gradc {
namespace {

constexpr const char *kindNames[] = {"value", "gradient", "saved", "update"};

/// Text for between the quotes of a label, where Graphviz reads escapes and entities, and limits the length.
std::string escaped(StringRef name) {
  constexpr size_t longest = 200;
  std::string text;
  for (char c : name.take_front(longest))
    text += c == '&' ? "&amp;" : c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
  text += name.size() > longest ? "..." : "";
  return validUtf8(text);
}

/// Autodiff ends each gradient with such an op, in the name of the loss.
bool onlyHandsOver(Operation *op) {
  Origin origin = originOf(op->getLoc());
  return isa<ReshapeOp>(op) && origin.phase == Phase::backward && origin.op.empty();
}

} // namespace

Drawing::Drawing(EntryOp original, const Outline &outline) {
  OwningOpRef<EntryOp> entry = original.clone();
  eraseDeadOps(*entry);
  DenseMap<Value, int> givers;
  for (auto [name, argument] : llvm::zip_equal(entry->getInputs(), entry->getBody()->getArguments())) {
    givers[argument] = boxFor({cast<StringAttr>(name), "input"});
    boxes[givers[argument]].type = spell(argument.getType());
  }
  for (Operation &op : entry->getBody()->without_terminator()) {
    if (onlyHandsOver(&op) && givers.contains(op.getOperand(0))) {
      givers.try_emplace(op.getResult(0), int{givers.at(op.getOperand(0))});
      continue;
    }
    if (isa<ReadOp>(op) || originOf(op.getLoc()).node.empty())
      continue;
    int box = boxFor(originOf(op.getLoc()));
    for (Value operand : op.getOperands()) {
      if (auto read = operand.getDefiningOp<ReadOp>())
        boxes[box].reads.insert(read.getState());
      else if (int giver = givers.lookup_or(operand, box); giver != box)
        edges.insert({giver, box});
    }
    if (auto write = dyn_cast<WriteOp>(op))
      boxes[box].writes.insert(write.getState());
    for (Value result : op.getResults())
      givers[result] = box;
  }
  for (auto [name, value] : llvm::zip_equal(entry->getOutputs(), entry->getBody()->getTerminator()->getOperands()))
    if (givers.contains(value))
      boxes[givers[value]].outputs.insert(cast<StringAttr>(name));

  auto forwardBox = [&](StringRef node) { return numbers.find({Phase::forward, node}); };
  for (const Outline::Item &item : llvm::reverse(outline.nodes))
    if (auto box = forwardBox(item.node); box != numbers.end())
      boxes[box->second].type = spell(item.type);
  for (Box &box : boxes)
    if (auto source = forwardBox(box.origin.node); box.origin.phase == Phase::backward && source != numbers.end())
      box.source = source->second;
}

int Drawing::boxFor(Origin origin) {
  auto [found, isNew] = numbers.try_emplace({origin.phase, origin.node}, boxes.size());
  if (isNew)
    boxes.emplace_back();
  if (Box &box = boxes[found->second]; box.origin.op.empty())
    box.origin = origin;
  return found->second;
}

int Drawing::boxAt(Location location) const {
  Origin origin = originOf(location);
  auto found = numbers.find({origin.phase, origin.node});
  return found == numbers.end() ? -1 : found->second;
}

void Drawing::colour(ArrayRef<KernelFacts> kernels) {
  for (auto [number, facts] : llvm::enumerate(kernels))
    for (Operation *op : facts.workingOps())
      if (int box = boxAt(op->getLoc()); box >= 0 && !llvm::is_contained(boxes[box].kernels, number))
        boxes[box].kernels.push_back(number);
}

Drawing::Kind Drawing::kindOf(int from, int to) const {
  if (boxes[to].origin.phase == Phase::update)
    return Kind::update;
  return boxes[to].source < 0 ? Kind::value : boxes[from].source < 0 ? Kind::saved : Kind::gradient;
}

std::string Drawing::titleOf(const Box &box) const { return (box.source >= 0 ? "∂ " : "") + box.origin.node.str(); }

llvm::json::Object Drawing::toJson() const {
  llvm::json::Array boxList, edgeList;
  for (const Box &box : boxes)
    boxList.push_back(llvm::json::Object{{"name", validUtf8(box.origin.node)},
                                         {"title", validUtf8(titleOf(box))},
                                         {"op", validUtf8(box.origin.op)},
                                         {"phase", nameOf(box.origin.phase)},
                                         {"type", box.type},
                                         {"source", box.source >= 0 ? std::optional(box.source) : std::nullopt},
                                         {"kernels", box.kernels},
                                         {"reads", jsonOf(box.reads.getArrayRef())},
                                         {"writes", jsonOf(box.writes.getArrayRef())},
                                         {"outputs", jsonOf(box.outputs.getArrayRef())}});
  for (auto [from, to] : edges)
    edgeList.push_back(
        llvm::json::Object{{"from", from}, {"to", to}, {"kind", kindNames[static_cast<int>(kindOf(from, to))]}});
  return llvm::json::Object{{"boxes", std::move(boxList)}, {"edges", std::move(edgeList)}};
}

// Each backward pass stands beside its node, so gradients run up the page.
std::string Drawing::dot(function_ref<std::string(const Box &)> attributes, bool allEdges) const {
  std::string text = "digraph {\n  graph [nodesep=0.4, ranksep=0.36, nslimit=20];\n"
                     "  node [shape=box, fontname=monospace, fontsize=11];\n";
  for (auto [number, box] : llvm::enumerate(boxes)) {
    text += formatv("  n{0} [{1}];\n", number, attributes(box));
    if (box.source >= 0)
      text += formatv("  {{rank=same; n{0} -> n{1} [style=dotted, dir=none, weight=2];}\n", box.source, number);
    if (box.origin.phase == Phase::update)
      text += formatv("  {{rank=sink; n{0};}\n", number);
  }
  for (auto [number, edge] : llvm::enumerate(edges)) {
    auto [from, to] = edge;
    if (Kind kind = kindOf(from, to); kind == Kind::value)
      text += formatv("  n{0} -> n{1} [id=e{2}, weight=4];\n", from, to, number);
    else if (kind == Kind::gradient)
      text += formatv("  n{1} -> n{0} [id=e{2}, weight=4, dir=back, color=firebrick];\n", from, to, number);
    else if (allEdges && boxes[to].source != from)
      text += formatv("  n{0} -> n{1} [id=e{2}, style=dashed, color=gray, constraint=false];\n", from, to, number);
  }
  return text + "}\n";
}

std::string Drawing::dot() const {
  auto attributes = [&](const Box &box) -> std::string {
    SmallVector<std::string> lines{escaped(titleOf(box)), escaped(box.origin.op) + " " + box.type};
    if (box.kernels.empty())
      return formatv("label=\"{0}\"", llvm::join(lines, "\\n"));
    lines.push_back(formatv("kernel {0}", llvm::iterator_range(ArrayRef(box.kernels).take_front(8))).str() +
                    (box.kernels.size() > 8 ? ", ..." : ""));
    auto colours = llvm::map_to_vector(box.kernels, [](int n) { return formatv("{0:F3} 0.3 1", hueOf(n)).str(); });
    return formatv(R"(label="{0}", style={1}, fillcolor="{2}")", llvm::join(lines, "\\n"),
                   colours.size() == 1 ? "filled" : "striped", llvm::join(colours, ":"));
  };
  return dot(attributes, /*allEdges=*/true);
}

llvm::json::Value Drawing::layOut() const {
  // In points, for the page's monospaced type.
  auto size = [&](const Box &box) -> std::string {
    double text = std::max(7.3 * titleOf(box).size(), 6.1 * (box.origin.op.size() + box.type.size() + 2));
    return formatv("label=\"\", fixedsize=true, width={0:F2}, height=0.66", std::clamp(text + 20, 110.0, 320.0) / 72);
  };
  llvm::ErrorOr<std::string> program = llvm::sys::findProgramByName("dot");
  if (!program)
    throw UserError("gradc: error: --html needs Graphviz's 'dot' on the PATH; on Debian, install the package graphviz");
  TemporaryFolder folder;
  std::string source = folder.write("graph.dot", dot(size, /*allEdges=*/false));
  return llvm::cantFail(llvm::json::parse(outputOf({*program, "-Tjson0", "-Earrowsize=0", source})));
}

} // namespace gradc
