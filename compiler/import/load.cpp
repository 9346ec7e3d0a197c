#include "compiler/import/load.h"

#include "compiler/import/json/graph_file.h"
#include "compiler/import/mlir/dump.h"
#include "runtime/formats/file.h"

using namespace mlir;

namespace gradc {
namespace {

[[noreturn]] void refuse(const std::string &path, const Twine &cause) {
  throw UserError((path + ": error: " + cause).str());
}

} // namespace

OwningOpRef<ModuleOp> loadGraph(MLIRContext &context, const std::string &path,
                                const std::map<std::string, int64_t> &dims, const TrainingOptions &training) {
  if (formats::hasExtension(path, ".onnx"))
    return readOnnxFile(context, path, dims, training);
  if (!training.empty())
    refuse(
        path,
        "--loss, --optimizer, --freeze, --unfreeze and --tied are for ONNX files; a graph file has keys for training");
  if (formats::hasExtension(path, ".json"))
    return readGraphFile(context, path, dims);
  if (!formats::hasExtension(path, ".mlir"))
    refuse(path, "a graph is a .json, .onnx or .mlir file");
  if (!dims.empty())
    refuse(path, "its sizes are already fixed, so --dim cannot change them");
  return readDump(context, path);
}

} // namespace gradc
