#include "compiler/driver/sizes.h"

#include "ir/graph/entries.h"

#include "mlir/IR/Builders.h"

#include <set>

using namespace mlir;

namespace gradc {
namespace {

using Sizes = std::map<std::string, int64_t>;

/// The largest comes first.
std::vector<Sizes> combinationsOf(const SizeLists &lists) {
  std::vector<Sizes> all(1);
  for (const auto &[name, list] : lists) {
    std::set<int64_t, std::greater<>> sizes(list.begin(), list.end());
    if (sizes.empty())
      throw UserError("gradc: error: dim '" + name + "' is given no size");
    if (all.size() * sizes.size() > mostSpecializations)
      throw UserError(llvm::formatv("gradc: error: --dim asks for more than {0} combinations of sizes, each of which "
                                    "would be compiled",
                                    mostSpecializations));
    for (const Sizes &combination : std::exchange(all, {}))
      for (int64_t size : sizes)
        all.emplace_back(combination)[name] = size;
  }
  return all;
}

[[noreturn]] void refuseDifference(ModuleOp graph, const Twine &what) {
  throw UserError(
      errorMessage(graph.getLoc(), what + " differs between the sizes that --dim lists; compile each alone"));
}

/// Moves the entry points of `other` into `graph`.
void absorb(ModuleOp graph, ModuleOp other) {
  for (auto [own, its] : llvm::zip_longest(graph.getOps<StateOp>(), other.getOps<StateOp>()))
    if (!own || !its || (*own)->getPropertiesAsAttribute() != (*its)->getPropertiesAsAttribute())
      refuseDifference(graph, "state '" + StateOp(own ? *own : *its).getSymName() + "'");
  auto dtypesOf = [](EntryOp entry) {
    return llvm::map_to_vector(tensorsOf(entry), [](Value tensor) { return dtypeOf(tensor.getType()); });
  };
  auto largest = llvm::filter_to_vector(graph.getOps<EntryOp>(), std::not_fn(isExtra));
  auto entries = llvm::to_vector(other.getOps<EntryOp>());
  if (largest.size() != entries.size())
    refuseDifference(graph, "the set of entry points");
  for (auto [own, entry] : llvm::zip_equal(largest, entries)) {
    if (own->getPropertiesAsAttribute() != entry->getPropertiesAsAttribute() || dtypesOf(own) != dtypesOf(entry))
      refuseDifference(graph, "the list of tensors of " + own.getName());
    if (isInternal(entry))
      continue;
    entry.setSizes(dimsOf(entry));
    entry->moveBefore(graph.getBody(), graph.getBody()->end());
  }
}

} // namespace

OwningOpRef<ModuleOp> specialize(const GraphBuilder &build, const SizeLists &sizes) {
  std::vector<Sizes> combinations = combinationsOf(sizes);
  OwningOpRef<ModuleOp> graph = build(combinations[0]);
  for (const Sizes &combination : llvm::drop_begin(combinations))
    absorb(*graph, *build(combination));
  return graph;
}

} // namespace gradc
