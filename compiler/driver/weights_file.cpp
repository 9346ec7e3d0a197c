#include "compiler/driver/weights_file.h"

#include "codegen/llvm/descriptor.h"
#include "runtime/formats/safetensors.h"

#include "llvm/Support/Path.h"

#include <deque>

using namespace llvm;

namespace gradc {

/// Training does not copy it, so trained weights that were put in the file's place are not lost to the next build.
static const formats::Metadata mark{{"format", "pt"}, {"gradc.generated", "true"}};

std::string weightsPath(const std::string &output) {
  StringRef name = sys::path::filename(output);
  std::ignore = name.consume_back(".a") || name.consume_back(".so") || name.consume_back(".o");
  return formats::folderOf(formats::followLinks(output)) + name.str() + ".weights.safetensors";
}

formats::FileKind weightsKind() {
  return {"'gradc compile' did not write", [](const std::string &path, std::string_view) {
            std::optional<formats::Archive> archive = formats::archiveAt(path);
            return archive && archive->metadata == mark;
          }};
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
