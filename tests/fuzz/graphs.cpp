// The readers of graphs.
#include "compiler/import/load.h"
#include "ir/graph/error.h"
#include "passes/pipeline.h"
#include "tests/fuzz/readers.h"

namespace gradc::fuzz {

/// The stages trust what a reader lets through, so they run too.
static void readGraph(const std::string &path) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  try {
    mlir::OwningOpRef<mlir::ModuleOp> graph = loadGraph(context, path);
    runStages(*graph, {});
  } catch (const UserError &) { // NOLINT(bugprone-empty-catch): a refusal is no finding
  }
}

const std::map<std::string, Reader> &readers() {
  static const std::map<std::string, Reader> all = {
      {"graph", {".json", readGraph, /*isText=*/true}},
      {"onnx", {".onnx", readGraph}},
      {"mlir", {".mlir", readGraph, /*isText=*/true}},
  };
  return all;
}

} // namespace gradc::fuzz
