#include "compiler/import/json/dependencies.h"
#include "compiler/import/json/weights.h"
#include "compiler/import/onnx/messages.h"
#include "compiler/import/onnx/node.h"
#include "runtime/formats/error.h"
#include "runtime/formats/file.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

#include <filesystem>

using llvm::StringRef;
using onnx::TensorProto;
namespace fs = std::filesystem;

namespace gradc::importer {
namespace {

bool isWithin(const fs::path &file, const fs::path &folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// The real path of `location`. A link may lead only to the model's folder or, as in Hugging Face's cache, to the
/// folder that the model's own link leads to.
fs::path confined(StringRef modelPath, const std::string &location) {
  fs::path model = fs::absolute(modelPath.str()), relative = fs::path(location).lexically_normal();
  if (location.empty() || StringRef(location).contains('\0') || relative.is_absolute() || *relative.begin() == "..")
    fail("its data must be in the model's folder, but is said to be in '{0}'", printable(location));
  std::error_code error;
  fs::path file = fs::canonical(model.parent_path() / relative, error);
  if (error)
    fail("cannot read its data file '{0}', which must be beside the model: {1}", printable(location), error.message());
  if (!isWithin(file, fs::canonical(model.parent_path())) && file.parent_path() != fs::canonical(model).parent_path())
    fail("its data file '{0}' is a link that leads out of the model's folder", printable(location));
  if (!fs::is_regular_file(file))
    fail("its data file '{0}' is not a regular file", printable(location));
  return file;
}

formats::Bytes externalBytes(const TensorProto &tensor, StringRef modelPath, uint64_t needed) {
  std::string location;
  uint64_t offset = 0, length = needed;
  for (const auto &entry : tensor.external_data()) {
    if (entry.key() == "location")
      location = entry.value();
    else if ((entry.key() == "offset" || entry.key() == "length") &&
             StringRef(entry.value()).getAsInteger(10, entry.key() == "offset" ? offset : length))
      fail("the {0} of its data is '{1}', which is no count of bytes", entry.key(), printable(entry.value()));
  }
  fs::path file = confined(modelPath, location);
  Dependencies::add(fs::path(modelPath.str()).parent_path() / location);
  try {
    return formats::mapFile(file, offset, length);
  } catch (const formats::Error &error) {
    fail("its data file '{0}': {1}", printable(location), error.what());
  }
}

template <typename Field>
std::string_view bytesOf(const Field &field) {
  return {reinterpret_cast<const char *>(field.data()), field.size() * sizeof(*field.data())};
}

/// Types narrower than 32 bits are kept one to an int32, and floats among them as their bits.
std::string narrowed(const google::protobuf::RepeatedField<int32_t> &values, int64_t width) {
  std::string bytes;
  for (const int32_t &value : values)
    bytes.append(reinterpret_cast<const char *>(&value), width);
  return bytes;
}

} // namespace

DType dtypeOfCode(int64_t code) {
  switch (code) {
  case TensorProto::FLOAT: return DType::float32;
  case TensorProto::DOUBLE: return DType::float64;
  case TensorProto::FLOAT16: return DType::float16;
  case TensorProto::BFLOAT16: return DType::bfloat16;
  case TensorProto::INT8: return DType::int8;
  case TensorProto::UINT8: return DType::uint8;
  case TensorProto::INT16: return DType::int16;
  case TensorProto::INT32: return DType::int32;
  case TensorProto::INT64: return DType::int64;
  case TensorProto::BOOL: return DType::boolean;
  default: break;
  }
  bool named = code >= 0 && code <= TensorProto::BFLOAT16;
  fail("the data type {0} is not supported",
       named ? StringRef(TensorProto::DataType_Name(static_cast<TensorProto::DataType>(code))).lower()
             : std::to_string(code) + " (one of ONNX's newer types, such as float8 and int4)");
}

Tensor readTensor(const TensorProto &tensor, StringRef modelPath) {
  DType dtype = dtypeOfCode(tensor.data_type());
  formats::Shape shape(tensor.dims().begin(), tensor.dims().end());
  int64_t needed = prim::tensorType(shape, dtype).getNumElements() * abi::sizeOf(dtype);

  formats::Bytes mapped;
  std::string packed;
  std::string_view bytes;
  if (tensor.data_location() == TensorProto::EXTERNAL)
    bytes = (mapped = externalBytes(tensor, modelPath, needed)).text();
  else if (tensor.has_raw_data())
    bytes = tensor.raw_data();
  else if (dtype == DType::float32)
    bytes = bytesOf(tensor.float_data());
  else if (dtype == DType::float64)
    bytes = bytesOf(tensor.double_data());
  else if (dtype == DType::int64)
    bytes = bytesOf(tensor.int64_data());
  else
    bytes = packed = narrowed(tensor.int32_data(), abi::sizeOf(dtype));
  if (bytes.size() != needed)
    fail("a tensor of {0}{1} takes {2} bytes, but the file gives it {3}", abi::nameOf(dtype), listed(shape), needed,
         bytes.size());
  if (needed == 0)
    return prim::full(shape, 0, dtype);
  formats::Element element = formats::elementOf(dtype);
  return constantOf(
      mapped.data ? formats::Array{element, shape, mapped.data} : formats::viewOf(element, shape, bytes.data()), dtype);
}

std::string printable(StringRef name) {
  bool isText = llvm::json::isUTF8(name);
  std::string text;
  for (unsigned char c : name)
    text += c < ' ' || (c > '~' && !isText) ? "\\" + llvm::toHex(c) : std::string(1, c);
  return text;
}

} // namespace gradc::importer
