#include "compiler/json/weights.h"

#include "ir/primitives.h"
#include "ir/spelling.h"
#include "runtime/shell/formats/archive.h"
#include "runtime/shell/formats/convert.h"
#include "runtime/shell/formats/error.h"

using namespace mlir;

namespace gradc {

Tensor constantOf(const formats::Array &array, DType dtype) {
  RankedTensorType type = prim::tensorType(array.shape, dtype);
  formats::Array converted = formats::convert(array, dtype);
  const void *data = converted.data.get();
  size_t bytes = converted.bytes();
  return prim::constant(dtype == DType::boolean
                            ? DenseElementsAttr::get(type, ArrayRef(static_cast<const bool *>(data), bytes))
                            : DenseElementsAttr::getFromRawBuffer(type, {static_cast<const char *>(data), bytes}));
}

llvm::StringSet<> loadWeights(Graph &graph, const std::string &path) {
  formats::Archive archive = formats::openArchive(path);
  std::vector<std::string> known;
  for (const Model::State &state : graph.states())
    if (state.role <= abi::Role::buffer)
      known.push_back(state.name);
  llvm::sort(known);

  llvm::StringSet<> loaded;
  for (const std::string &name : archive.names()) {
    if (!llvm::binary_search(known, name))
      fail("{0}: '{1}' is in the file, but is no parameter or buffer{2}", path, name, suggestion(name, known));
    formats::Array array = archive.read(name);
    graph.restart(name, [&](Tensor zeros) {
      if (Dims(array.shape) != Dims(zeros.shape()))
        fail("{0}: '{1}' is {2} in the file, but {3} in the graph", path, name, toString(array.element, array.shape),
             zeros);
      return formats::within(llvm::formatv("{0}: '{1}'", path, name), [&] { return constantOf(array, zeros.dtype()); });
    });
    loaded.insert(name);
  }
  return loaded;
}

} // namespace gradc
