#include "ir/graph/mapped_elements.h"

#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace gradc {

std::string hashOfMapped(StringRef mapped) {
  std::vector<llvm::XXH128_hash_t> hashes;
  formats::streamMapped(
      mapped, [&](StringRef chunk) { hashes.push_back(llvm::xxh3_128bits({chunk.bytes_begin(), chunk.size()})); });
  llvm::XXH128_hash_t all =
      llvm::xxh3_128bits({reinterpret_cast<const uint8_t *>(hashes.data()), hashes.size() * sizeof hashes[0]});
  return llvm::formatv("{0:x-16}{1:x-16}", all.high64, all.low64);
}

DenseResourceElementsAttr mappedElements(RankedTensorType type, const formats::Bytes &bytes) {
  // The constant folder looks into nothing this large.
  constexpr int64_t fewestElements = 1 << 15;
  StringRef contents = bytes.text();
  size_t size = abi::sizeOf(dtypeOf(type));
  if (!formats::isMapped(bytes.data) || type.getNumElements() < fewestElements || dtypeOf(type) == DType::boolean ||
      contents.drop_front(size) == contents.drop_back(size))
    return nullptr;
  std::string name = "weights_" + hashOfMapped(contents);
  auto &manager = DenseResourceElementsHandle::getManagerInterface(type.getContext());
  if (auto *known = manager.getBlobManager().lookup(name))
    return DenseResourceElementsAttr::get(
        type, DenseResourceElementsHandle(known, cast<BuiltinDialect>(manager.getDialect())));
  auto keepsMapping = [bytes](void *, size_t, size_t) {};
  return DenseResourceElementsAttr::get(
      type, name, UnmanagedAsmResourceBlob::allocateWithAlign({contents.data(), contents.size()}, 1, keepsMapping));
}

ElementsAttr knownElements(Tensor value) {
  if (auto mapped = value.value().getDefiningOp<MappedOp>())
    return mapped.getValue();
  auto constant = value.value().getDefiningOp<ConstantOp>();
  return constant ? constant.getValue() : nullptr;
}

ArrayRef<char> rawBytesOf(ElementsAttr elements) {
  auto mapped = dyn_cast<DenseResourceElementsAttr>(elements);
  return mapped ? mapped.getData() : cast<DenseElementsAttr>(elements).getRawData();
}

DenseElementsAttr inMemory(ElementsAttr elements) {
  if (auto dense = dyn_cast<DenseElementsAttr>(elements))
    return dense;
  return DenseElementsAttr::getFromRawBuffer(elements.getShapedType(), rawBytesOf(elements));
}

void loadMappedState(ModuleOp graph) {
  for (StateOp state : graph.getOps<StateOp>())
    if (state.getInitial())
      state.setInitialAttr(inMemory(*state.getInitial()));
}

} // namespace gradc
