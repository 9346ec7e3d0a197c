#include "compiler/import/onnx/large_tensors.h"

#include "compiler/import/onnx/messages.h"

#include "llvm/Support/LEB128.h"

#include <google/protobuf/wire_format_lite.h>

namespace gradc::importer {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

constexpr size_t largeBytes = 1 << 16;

/// A copy of `message`, in which `rewrite` has replaced the contents of each large field with this `number`.
std::string rewritten(std::string_view message, int number, llvm::function_ref<std::string(std::string_view)> rewrite) {
  CodedInputStream input(reinterpret_cast<const uint8_t *>(message.data()), static_cast<int>(message.size()));
  std::string result;
  llvm::raw_string_ostream out(result);
  size_t copied = 0;
  while (uint32_t tag = input.ReadTag()) {
    if (tag != WireFormatLite::MakeTag(number, WireFormatLite::WIRETYPE_LENGTH_DELIMITED)) {
      if (!WireFormatLite::SkipField(&input, tag))
        break;
      continue;
    }
    size_t lengthAt = input.CurrentPosition();
    int length = 0;
    if (!input.ReadVarintSizeAsInt(&length) || !input.Skip(length))
      break;
    if (length < largeBytes)
      continue;
    std::string contents = rewrite(message.substr(input.CurrentPosition() - length, length));
    out << message.substr(copied, lengthAt - copied);
    llvm::encodeULEB128(contents.size(), out);
    out << contents;
    copied = input.CurrentPosition();
  }
  out << message.substr(copied);
  return result;
}

} // namespace

std::string withLargeTensorsLeftOut(std::string_view model, const std::string &fileName) {
  auto leaveOut = [&](std::string_view message) {
    std::string_view data;
    onnx::TensorProto tensor;
    bool parses = tensor.ParseFromString(rewritten(message, onnx::TensorProto::kRawDataFieldNumber, [&](auto bytes) {
      data = bytes;
      return std::string();
    }));
    if (!parses || data.empty() || !tensor.raw_data().empty() || tensor.data_location() == onnx::TensorProto::EXTERNAL)
      return std::string(message);
    tensor.set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto &[key, value] : {std::pair("location", fileName),
                                     {"offset", std::to_string(data.data() - model.data())},
                                     {"length", std::to_string(data.size())}}) {
      onnx::StringStringEntryProto &entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    return tensor.SerializeAsString();
  };
  return rewritten(model, onnx::ModelProto::kGraphFieldNumber, [&](std::string_view graph) {
    return rewritten(graph, onnx::GraphProto::kInitializerFieldNumber, leaveOut);
  });
}

} // namespace gradc::importer
