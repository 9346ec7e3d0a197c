#include "compiler/cli/against.h"

#include "compiler/driver/cache.h"
#include "compiler/driver/files.h"
#include "ir/analysis/signature.h"
#include "ir/graph/error.h"
#include "ir/graph/origin.h"
#include "passes/graph/select_entries.h"
#include "passes/instrument/values.h"
#include "passes/instrument/widen.h"
#include "runtime/formats/error.h"
#include "runtime/runner/check/comparison.h"
#include "runtime/runner/check/verdicts.h"
#include "runtime/runner/files.h"

#include "llvm/Support/Program.h"

using namespace mlir;

namespace gradc {
namespace {

using runner::Difference;
using runner::Golden;
using runner::Strings;

/// The coarsest type that a build may round factors to.
formats::Element precisionOf(const CompileOptions &options) {
  cuda::Precision onGpu = options.gpu ? options.gpu->precision : cuda::Precision::float32;
  if (onGpu == cuda::Precision::tf32)
    return formats::Element::float16; // They have the same number of digits.
  bool inBf16 = options.gpu ? onGpu == cuda::Precision::bf16 : options.target.multipliesInBf16;
  return inBf16 ? formats::Element::bfloat16 : formats::Element::float64;
}

/// Two builds of one entry point.
class Rivals {
public:
  Rivals(ModuleOp whole, const std::string &entry, const Build &own, const Build &other, const runner::Options &options)
      : graph(whole.clone()), entry(entry), own(own), other(other), options(options) {
    keepOnlyEntry(*graph, entry);
  }

  /// To keep a node's value changes how it is fused, so the verdict is on the builds as they are.
  runner::Verdict judge() {
    runner::Verdict verdict;
    for (const Difference &difference : differences())
      verdict.fail(difference.message);
    if (verdict.status == runner::Verdict::failed)
      verdict.messages.insert(verdict.messages.begin(), firstParting());
    return verdict;
  }

private:
  std::string firstParting() {
    std::vector<Exposed> values;
    for (EntryOp each : graph->getOps<EntryOp>())
      if (each.getName() == entry)
        values = exposeValues(each);
    std::vector<Difference> found = differences();
    if (found.empty())
      return "they agree when every node's value is kept, so they part only where nodes are fused";

    llvm::StringMap<size_t> places;
    for (auto [place, value] : llvm::enumerate(values))
      places[value.name] = place;
    auto placeOf = [&](const Difference &each) { return places.contains(each.key) ? places[each.key] : values.size(); };
    const Difference &first = *std::ranges::min_element(
        found, {}, [&](const Difference &each) { return std::pair(each.step, placeOf(each)); });
    if (placeOf(first) == values.size())
      return "every node agrees, and they first part after them, in " + first.message;
    const Exposed &value = values[placeOf(first)];
    Origin origin = originOf(value.location);
    return llvm::formatv("they first part {0} node '{1}'{2}, in {3}", value.gradient ? "in the gradient of" : "at",
                         origin.node, origin.op.empty() ? "" : " (" + origin.op.str() + ")", first.message);
  }

  std::vector<Difference> differences() {
    std::string first = executable(own), second = executable(other);
    if (first == second)
      throw runner::UsageError("--against " + *options.against +
                               " gives the same build, so there is nothing to compare");
    TemporaryFolder folder;
    // The second takes the inputs as the first has made them up, cut them and rounded them.
    Golden got = record(first, options.data, folder.path("own.safetensors"));
    Golden wanted = record(second, {folder.path("own.safetensors")}, folder.path("other.safetensors"));
    got.settings = options;
    formats::Element ours = precisionOf(own.options), theirs = precisionOf(other.options);
    // Element lists float64, float16 and bfloat16 from the finest to the coarsest.
    std::vector<Difference> found = runner::compareResults(got, wanted, std::max(ours, theirs));
    auto requireChanges = [&](const Golden &of, const Golden &in) {
      for (const auto &[name, array] : of.after)
        if (!in.after.contains(name))
          found.push_back({"", options.steps.value_or(1) - 1, "the state '" + name + "': only one build changes it"});
    };
    requireChanges(got, wanted);
    // A change may be too small for any type but float64.
    if (!other.isWide)
      requireChanges(wanted, got);
    return found;
  }

  std::string executable(const Build &build) {
    OwningOpRef<ModuleOp> copy = graph->clone();
    if (build.isWide)
      widenFloats(*copy);
    CompileOptions fixed = build.options;
    fixed.rebuild = nullptr; // It would give the graph as it was read.
    return compileCached(*copy, Emit::exe, fixed, "");
  }

  Golden record(const std::string &program, const Strings &data, const std::string &path) const {
    Strings command{program,
                    "check",
                    "--record=" + path,
                    "--entry=" + entry,
                    "--steps=" + std::to_string(options.steps.value_or(1)),
                    "--seed=" + std::to_string(options.seed.value_or(0)),
                    "--threads=" + std::to_string(options.threads)};
    if (options.weights)
      command.push_back("--weights=" + *options.weights);
    if (options.learningRate)
      command.push_back("--lr=" + runner::jsonNumber(*options.learningRate));
    command.emplace_back("--");
    llvm::append_range(command, data);
    std::string errors = path + ".errors";
    std::optional<StringRef> streams[] = {"", "", errors};
    if (llvm::sys::ExecuteAndWait(program, SmallVector<StringRef>(command.begin(), command.end()), {}, streams) != 0)
      throw formats::Error(StringRef(formats::mapFile(errors).text()).trim().str());
    return runner::readGolden(path);
  }

  OwningOpRef<ModuleOp> graph;
  std::string entry;
  const Build &own, &other;
  const runner::Options &options;
};

} // namespace

void compareBuilds(ModuleOp graph, const Build &own, const Build &other, const runner::Options &options) {
  Strings entries;
  for (const EntrySignature &signature : signaturesOf(graph))
    if (!EntryOp(signature.op).getOptimizer())
      entries.emplace_back(signature.name);
  if (options.entry || entries.empty())
    entries = {options.entry.value_or(presets::apply.name.str())};
  try {
    runner::guardFiles(options);
    runner::Verdicts verdicts(graph.getName().value_or("model").str(), options);
    for (const std::string &entry : entries)
      verdicts.judge(entry + " against " + *options.against,
                     [&] { return Rivals(graph, entry, own, other, options).judge(); });
    verdicts.conclude();
  } catch (const formats::Error &error) {
    throw UserError(std::string("gradc: error: ") + error.what());
  }
}

} // namespace gradc
