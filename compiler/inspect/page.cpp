#include "compiler/inspect/page.h"

#include "compiler/inspect/listings.h"
#include "compiler/inspect/report.h"
#include "ir/analysis/signature.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Base64.h"
#include "llvm/Support/Compression.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;
namespace json = llvm::json;

extern "C" const char gradc_page[], gradc_page_end[];

namespace gradc {
namespace {

/// JSON that nothing in it can end a script element.
std::string forScript(const json::Value &value) {
  return llvm::join(llvm::split(llvm::to_string(value), '<'), "\\u003c");
}

/// Listings are most of a page, and shrink to a tenth.
std::string packed(const json::Value &value) {
  SmallVector<uint8_t> bytes;
  llvm::compression::zlib::compress(llvm::arrayRefFromStringRef(llvm::to_string(value)), bytes);
  return llvm::encodeBase64(bytes);
}

} // namespace

std::string pageOf(ModuleOp graph, const Outline &outline, CompileOptions options, json::Value profile) {
  // The page is of one size and one processor.
  options.rebuild = nullptr;
  options.fallbacks.clear();
  EntryOp op = signaturesOf(graph).front().op;
  std::vector<GraphListing> graphListings;
  Report report(graph, outline, options, [&](StringRef stage) { graphListings.emplace_back(stage, op); });
  EntryReport &shown = report.entries.front();
  cuda::Device loops = lowerToLoops(graph, options);
  for (KernelFacts &facts : shown.kernels)
    facts.function = loops.host.functions.lookup(facts.kernel);
  json::Value layout = shown.drawing.layOut();

  json::Array listings;
  for (const GraphListing &listing : graphListings)
    listings.push_back(listing.toJson(shown.drawing));
  std::vector<std::string> later = stagesFrom(graph, options);
  for (const std::string &stage : llvm::drop_begin(later))
    if (json::Object functions = functionsIn(stage, inspect(graph, stage, options)); !functions.empty())
      listings.push_back(json::Object{{"name", stage}, {"functions", std::move(functions)}});

  json::Object data = report.toJson(), summaries;
  for (const auto &[name, summary] : stages())
    summaries[name] = summary;
  data["entry"] = op.getName();
  data["stages"] = std::move(summaries);
  data["hues"] = json::Array(llvm::map_range(llvm::seq<int>(shown.kernels.size()), hueOf));
  data["layout"] = std::move(layout);
  data["profile"] = std::move(profile);

  auto [start, rest] = StringRef(gradc_page, gradc_page_end - gradc_page).split("{{report}}");
  auto [middle, end] = rest.split("{{listings}}");
  return (start + forScript(std::move(data)) + middle + packed(std::move(listings)) + end).str();
}

} // namespace gradc
