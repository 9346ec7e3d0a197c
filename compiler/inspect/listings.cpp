#include "compiler/inspect/listings.h"

#include "mlir/IR/AsmState.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
namespace json = llvm::json;

namespace gradc {
namespace {

/// How the first and the last line of a function start.
struct Syntax {
  StringRef stage, opening, closing;
};
constexpr Syntax syntaxes[] = {{"loops", "  llvm.func ", "  }"},
                               {"gpu", "  llvm.func ", "  }"},
                               {"ptx", ".visible .entry ", "}"},
                               {"llvm", "define ", "}"},
                               {"asm", "kernel", ".Lfunc_end"}};

/// The name that a function's first line gives, if that is a kernel's.
StringRef kernelName(StringRef line) {
  constexpr StringRef prefix = "kernel";
  StringRef name = line.substr(line.find(prefix)).take_while([](char c) { return llvm::isAlnum(c) || c == '_'; });
  return name.size() > prefix.size() && llvm::isDigit(name[prefix.size()]) ? name : "";
}

} // namespace

GraphListing::GraphListing(StringRef stage, EntryOp entry) : stage(stage) {
  constexpr int64_t longestConstant = 16;
  OwningOpRef<EntryOp> shown = entry.clone();
  std::vector<Operation *> kernels = kernelsOf(*shown);
  // The page tells these in its own words.
  shown->walk(detach<UnfusedAttr>);
  AsmState::LocationMap places;
  AsmState state(*shown, OpPrintingFlags().useLocalScope().assumeVerified().elideLargeElementsAttrs(longestConstant),
                 &places);
  llvm::raw_string_ostream out(text);
  shown->print(out, state);

  auto lineOf = [&](Operation *op) -> size_t { return places.at(op).first - 1; };
  shown->walk([&](Operation *op) {
    if (op->getNumRegions() == 0 && !isa<YieldOp>(op))
      opLines.emplace_back(lineOf(op), op->getLoc());
  });
  for (Operation *kernel : kernels)
    kernelLines.push_back({lineOf(kernel), lineOf(kernel->getRegion(0).front().getTerminator()) + 1});
}

json::Object GraphListing::toJson(const Drawing &drawing) const {
  std::vector<int> boxes(StringRef(text).count('\n') + 1, -1);
  for (auto [line, location] : opLines)
    boxes[line] = drawing.boxAt(location);
  return json::Object{{"name", stage}, {"text", text}, {"boxes", boxes}, {"kernels", kernelLines}};
}

json::Object functionsIn(StringRef stage, StringRef text) {
  json::Object functions;
  const Syntax *syntax = std::ranges::find(syntaxes, stage, &Syntax::stage);
  if (syntax == std::end(syntaxes))
    return functions;
  StringRef name;
  const char *start = nullptr;
  for (StringRef line : llvm::split(text, '\n')) {
    if (name.empty() && line.starts_with(syntax->opening)) {
      name = kernelName(line);
      start = line.begin();
    } else if (!name.empty() && line.starts_with(syntax->closing)) {
      functions[std::exchange(name, {}).str()] = std::string(start, line.end());
    }
  }
  return functions;
}

} // namespace gradc
