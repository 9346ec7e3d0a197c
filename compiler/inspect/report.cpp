#include "compiler/inspect/report.h"

#include "ir/analysis/signature.h"
#include "ir/kernel/storage.h"
#include "passes/pipeline.h"
#include "version.h"

using namespace mlir;
namespace json = llvm::json;

namespace gradc {
namespace {

json::Object tensorJson(StringRef name, Type type) {
  return json::Object{{"name", validUtf8(name)},
                      {"dtype", abi::nameOf(dtypeOf(type))},
                      {"shape", json::Array(cast<ShapedType>(type).getShape())}};
}

/// `kindKey` is empty for items that have no kind.
json::Array itemsJson(ArrayRef<Outline::Item> items, StringRef kindKey = {}) {
  json::Array list;
  for (const Outline::Item &item : items) {
    json::Object one = tensorJson(item.name, item.type);
    one["requires_grad"] = item.requiresGrad;
    one["is_leaf"] = item.isLeaf;
    if (!kindKey.empty()) {
      one[kindKey] = validUtf8(item.kind);
      one["parameters"] = item.parameters;
    }
    if (!item.sameAs.empty())
      one["same_as"] = validUtf8(item.sameAs);
    if (!item.node.empty())
      one["node"] = validUtf8(item.node);
    list.push_back(std::move(one));
  }
  return list;
}

std::optional<int64_t> numberOf(Operation *op) {
  auto number = op ? attached<NumberAttr>(op) : nullptr;
  return number ? std::optional(number.getNumber()) : std::nullopt;
}

/// The op that computes a result of a kernel, or else the result's own op.
Operation *giverOf(OpResult result) { return isa<KernelOp>(result.getOwner()) ? rootOf(result) : result.getOwner(); }

/// The tensors that `kernel` takes from other kernels, and why each of those is another.
json::Array neighboursOf(Operation *kernel, const Drawing &drawing) {
  json::Array list;
  if (auto reasons = attached<UnfusedAttr>(kernel))
    for (auto [operand, reason] : llvm::zip(kernel->getOperands(), reasons.getReasons().getAsValueRange<StringAttr>()))
      if (std::optional<int64_t> number = numberOf(operand.getDefiningOp()))
        list.push_back(json::Object{{"kernel", *number},
                                    {"box", drawing.boxAt(giverOf(cast<OpResult>(operand))->getLoc())},
                                    {"type", spell(operand.getType())},
                                    {"not_fused", reason}});
  return list;
}

/// Each tensor's place in the arena, with the first and the last kernel that needs it.
class ArenaMap {
public:
  ArenaMap(EntryOp entry, const Drawing &drawing) : drawing(drawing) { visit(*entry.getBody()); }

  json::Array toJson() const {
    json::Array list;
    for (const auto &[owner, span] : spans)
      if (std::optional<int64_t> offset = arenaOffset(cast<OpResult>(owner)))
        list.push_back(describe(cast<OpResult>(owner), *offset, span));
    llvm::copy(doubleBuffers, std::back_inserter(list));
    return list;
  }

private:
  struct Span {
    int64_t first, last;
  };

  void visit(Block &block) {
    for (Operation &op : block) {
      int64_t first = next;
      if (numberOf(&op))
        ++next;
      else if (auto loop = dyn_cast<LoopOp>(op))
        visit(*loop.getBody());
      if (next == first)
        continue;
      Span span{first, next - 1};
      for (Value value : llvm::concat<Value>(op.getOperands(), op.getResults()))
        if (Value owner = ownerOf(value); isa<OpResult>(owner))
          spans.try_emplace(owner, span).first->second.last = span.last;
      if (auto offsets = attached<DoubleBuffersAttr>(&op))
        for (auto [result, offset] : llvm::zip(op.getResults(), offsets.getOffsets()))
          doubleBuffers.push_back(describe(result, offset, span));
    }
  }

  json::Value describe(OpResult owner, int64_t offset, Span span) const {
    return json::Object{
        {"offset", offset},  {"bytes", bytesOf(owner.getType())}, {"first", span.first},
        {"last", span.last}, {"type", spell(owner.getType())},    {"box", drawing.boxAt(giverOf(owner)->getLoc())}};
  }

  const Drawing &drawing;
  llvm::MapVector<Value, Span> spans;
  std::vector<json::Value> doubleBuffers;
  int64_t next = 0;
};

} // namespace

double EntryReport::flops() const {
  return llvm::sum_of(llvm::map_range(kernels, [](const KernelFacts &one) { return one.runs * one.flops; }));
}

double EntryReport::bytes() const {
  return llvm::sum_of(llvm::map_range(kernels, [](const KernelFacts &one) { return one.runs * one.bytes; }));
}

json::Object EntryReport::toJson() const {
  EntryOp op = entry;
  auto tensors = [](ArrayAttr names, TypeRange types) {
    json::Array list;
    for (auto [name, type] : llvm::zip_equal(names.getAsValueRange<StringAttr>(), types))
      list.push_back(tensorJson(name, type));
    return list;
  };
  json::Array kernelList;
  for (const KernelFacts &facts : kernels) {
    json::Object one = facts.toJson();
    one["reads"] = neighboursOf(facts.kernel, drawing);
    kernelList.push_back(std::move(one));
  }
  return json::Object{{"inputs", tensors(op.getInputs(), op.getBody()->getArgumentTypes())},
                      {"outputs", tensors(op.getOutputs(), op.getBody()->getTerminator()->getOperandTypes())},
                      {"graph", drawing.toJson()},
                      {"kernels", std::move(kernelList)},
                      {"flops", flops()},
                      {"bytes", bytes()},
                      {"arena", ArenaMap(entry, drawing).toJson()},
                      {"arena_bytes", arenaBytesOf(entry)}};
}

Report::Report(ModuleOp graph, Outline outline, const CompileOptions &options, function_ref<void(StringRef)> afterStage)
    : outline(std::move(outline)),
      target(options.gpu ? "sm_" + std::to_string(options.gpu->architecture) : options.target.cpu) {
  PassOptions passOptions = passOptionsOf(options);
  passOptions.rebuild = nullptr;
  passOptions.explainsFusion = true;
  for (const std::string &stage : stagesFrom(graph, options)) {
    if (stage != "graph")
      runStages(graph, passOptions, stage);
    if (stage != "graph" && entries.empty())
      for (const EntrySignature &signature : signaturesOf(graph))
        entries.push_back({signature.op, Drawing(signature.op, this->outline)});
    afterStage(stage);
    if (stage == graphStages().back().name)
      break;
  }
  for (EntryReport &report : entries) {
    for (Operation *kernel : kernelsOf(report.entry))
      report.kernels.emplace_back(kernel);
    report.drawing.colour(report.kernels);
  }
  stateBytes = gradc::stateBytes(graph);
}

const EntryReport &Report::of(StringRef name) const {
  return *llvm::find_if(entries, [&](const EntryReport &one) { return EntryOp(one.entry).getName() == name; });
}

json::Object Report::toJson() const {
  json::Object dims, entryReports;
  for (auto [name, size] : outline.dims)
    dims[validUtf8(name)] = size;
  for (const EntryReport &one : entries)
    entryReports[EntryOp(one.entry).getName()] = one.toJson();
  return json::Object{{"name", validUtf8(outline.name)},
                      {"compiler", compilerVersion},
                      {"target", target},
                      {"dims", std::move(dims)},
                      {"inputs", itemsJson(outline.inputs)},
                      {"state", itemsJson(outline.state, "role")},
                      {"nodes", itemsJson(outline.nodes, "op")},
                      {"outputs", itemsJson(outline.outputs)},
                      {"unused", jsonOf(outline.unused)},
                      {"parameters", outline.trainedParameters},
                      {"state_bytes", stateBytes},
                      {"entries", std::move(entryReports)}};
}

std::vector<std::string> stagesFrom(ModuleOp graph, const CompileOptions &options) {
  std::vector<std::string> names;
  for (const auto &[name, summary] : stages()) {
    if (stageOf(graph) == name)
      names.clear();
    if (options.gpu || !isGpuStage(name))
      names.push_back(name);
  }
  return names;
}

} // namespace gradc
