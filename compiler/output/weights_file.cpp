#include "compiler/output/weights_file.h"

#include "codegen/machine/descriptor.h"
#include "runtime/shell/formats/error.h"
#include "runtime/shell/formats/safetensors.h"

#include "llvm/Support/FileSystem.h"

#include <deque>

using namespace llvm;

namespace gradc {

/// Training does not copy it, so trained weights that were put in the file's place are not lost to the next build.
static const formats::Metadata mark{{"format", "pt"}, {"gradc.generated", "true"}};

static bool isGenerated(const std::string &path) {
  try {
    return formats::openArchive(path).metadata == mark;
  } catch (const formats::Error &) {
    return false;
  }
}

std::string weightsPath(StringRef output) {
  std::ignore = output.consume_back(".a") || output.consume_back(".so") || output.consume_back(".o");
  std::string path = (output + ".weights.safetensors").str();
  if (sys::fs::exists(path) && !isGenerated(path))
    throw UserError(path + ": error: the model's weights would replace this file, which 'gradc compile' did not write");
  return path;
}

void writeWeights(mlir::ModuleOp graph, OutputFile &file) {
  std::vector<formats::NamedArray> arrays;
  std::deque<SmallVector<char>> flags;
  for (StateOp state : make_filter_range(graph.getOps<StateOp>(), machine::isExternal)) {
    Dims shape = state.getType().getShape();
    const char *data = machine::firstBytes(state, flags.emplace_back()).data();
    arrays.push_back({state.getSymName().str(), formats::viewOf(formats::elementOf(dtypeOf(state.getType())),
                                                                {shape.begin(), shape.end()}, data)});
  }
  file.write([&](formats::AtomicFile &contents) { formats::writeSafetensors(contents, arrays, mark); });
}

} // namespace gradc
