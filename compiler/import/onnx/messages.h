// ONNX's messages, and the reading of the tensors and names in them.
#pragma once

#include "ir/graph/tensor.h"

#include <additions.pb.h>

namespace gradc::importer {

/// The fields of `message` that additions.proto describes. Written out again, it holds them whether or not the
/// installed ONNX knows them.
template <typename Additions>
Additions additionsOf(const google::protobuf::MessageLite &message) {
  Additions additions;
  if (!additions.ParseFromString(message.SerializeAsString()))
    fail("the file is damaged");
  return additions;
}

/// A constant. External data is looked for beside the file at `modelPath`.
Tensor readTensor(const onnx::TensorProto &tensor, llvm::StringRef modelPath);

/// `name` as a graph can hold it, with escapes such as \0A for control characters and bytes that are not UTF-8.
std::string printable(llvm::StringRef name);

} // namespace gradc::importer
