#include "compiler/import/onnx/node.h"

#include "compiler/import/onnx/importer.h"

using llvm::ArrayRef;
using llvm::StringRef;
using onnx::AttributeProto;

namespace gradc::importer {

Node::Node(Importer &importer, const Frame &frame, const onnx::NodeProto &message, int64_t opset)
    : opset(opset), importer(importer), frame(frame), message(message) {
  for (const std::string &name : message.input())
    inputs.push_back(name.empty() ? Tensor() : frame.value(name));
}

Tensor Node::operator[](size_t input) const {
  if (!optional(input))
    fail("input {0} is left out, but the op needs it", input);
  return inputs[input];
}

Tensor Node::weight(size_t input) const {
  importer.initializers.noteWeight(optional(input));
  return optional(input);
}

Tensor Node::setting(size_t input) const {
  importer.initializers.noteSetting(optional(input));
  return optional(input);
}

TensorList Node::from(size_t first) const {
  return TensorList(llvm::map_range(llvm::seq(std::min(first, inputs.size()), inputs.size()),
                                    [&](size_t input) { return (*this)[input]; }));
}

size_t Node::outputCount() const { return message.output_size(); }

Floats Node::knownNumbers(size_t input) const {
  Tensor value = (*this)[input];
  const Numbers &elements = importer.require(value, "'" + printable(message.input(input)) + "'");
  return Floats::Base(elements.begin(), elements.end());
}

Ints Node::knownIntegers(size_t input) const {
  Tensor value = (*this)[input];
  const Numbers &elements = importer.require(long_(value), "'" + printable(message.input(input)) + "'");
  return Shape(elements.begin(), elements.end());
}

double Node::knownNumber(size_t input) const {
  scalar((*this)[input]);
  return knownNumbers(input)[0];
}

int64_t Node::knownInteger(size_t input) const {
  scalar((*this)[input]);
  return knownIntegers(input)[0];
}

std::optional<Ints> Node::integersAt(size_t input, StringRef attribute) const {
  if (optional(input))
    return knownIntegers(input);
  return has(attribute) ? std::optional(integers(attribute)) : std::nullopt;
}

bool Node::isTrue(Tensor condition, StringRef what) const { return importer.require(scalar(condition), what)[0] != 0; }

const AttributeProto *Node::find(StringRef name, const Frame **owner) const {
  auto named = [](const auto &attributes, StringRef name) -> const AttributeProto * {
    auto found = llvm::find_if(attributes, [&](const AttributeProto &each) { return each.name() == name; });
    return found == attributes.end() ? nullptr : &*found;
  };
  const AttributeProto *own = named(message.attribute(), name);
  if (owner)
    *owner = &frame;
  if (!own || own->ref_attr_name().empty())
    return own;
  if (!frame.caller)
    fail("the attribute '{0}' refers to a function's, but the node is in no function", name);
  const AttributeProto *given = frame.caller->find(own->ref_attr_name(), owner);
  return given ? given : named(frame.function->additions.attribute_proto(), own->ref_attr_name());
}

const AttributeProto &Node::attribute(StringRef name, int type) const {
  const AttributeProto *found = find(name);
  if (!found)
    fail("the attribute '{0}' is missing", name);
  if (found->type() != type)
    fail("the attribute '{0}' must be of type {1}, but is {2}", name,
         AttributeProto::AttributeType_Name(static_cast<AttributeProto::AttributeType>(type)),
         AttributeProto::AttributeType_Name(found->type()));
  return *found;
}

int64_t Node::integer(StringRef name, std::optional<int64_t> fallback) const {
  return fallback && !has(name) ? *fallback : attribute(name, AttributeProto::INT).i();
}

double Node::number(StringRef name, std::optional<double> fallback) const {
  return fallback && !has(name) ? *fallback : attribute(name, AttributeProto::FLOAT).f();
}

Ints Node::integers(StringRef name, std::optional<Ints> fallback) const {
  if (fallback && !has(name))
    return *fallback;
  const auto &values = attribute(name, AttributeProto::INTS).ints();
  return Shape(values.begin(), values.end());
}

Floats Node::numbers(StringRef name) const {
  if (!has(name))
    return {};
  const auto &values = attribute(name, AttributeProto::FLOATS).floats();
  return Floats::Base(values.begin(), values.end());
}

std::vector<std::string> Node::texts(StringRef name) const {
  std::vector<std::string> values;
  if (has(name))
    for (const std::string &value : attribute(name, AttributeProto::STRINGS).strings())
      values.push_back(printable(value));
  return values;
}

StringRef Node::text(StringRef name) const { return attribute(name, AttributeProto::STRING).s(); }

StringRef Node::word(StringRef name, ArrayRef<StringRef> words) const {
  StringRef given = has(name) && !text(name).empty() ? text(name) : words.front();
  if (!llvm::is_contained(words, given))
    fail("{0} '{1}' is not supported (there are {2})", name, printable(given), llvm::iterator_range(words));
  return given;
}

DType Node::dtype(StringRef name, DType fallback) const {
  return integer(name, 0) == 0 ? fallback : dtypeOfCode(integer(name));
}

Tensor Node::tensor(StringRef name) const {
  return readTensor(attribute(name, AttributeProto::TENSOR).t(), importer.path);
}

TensorList Node::call(StringRef name, ArrayRef<Tensor> arguments) const {
  const Frame *owner = nullptr;
  find(name, &owner);
  return importer.buildSubgraph(attribute(name, AttributeProto::GRAPH).g(), *owner, arguments);
}

void Node::loopBuilt() const { importer.forgetValues(); }

template <typename T>
static Tensor constantList(ArrayRef<T> values, DType dtype) {
  return prim::constant(mlir::DenseElementsAttr::get(prim::tensorType(values.size(), dtype), values));
}

Tensor listOf(Dims values) { return constantList(values, DType::int64); }
Tensor listOf(ArrayRef<double> values) { return constantList(values, DType::float64); }

Tensor scalar(Tensor tensor) {
  if (tensor && tensor.numel() != 1)
    fail("one value is needed where the node has {0}", tensor);
  return tensor && tensor.rank() > 0 ? reshape(tensor, {}) : tensor;
}

Tensor along(Tensor values, Tensor like, int64_t dim) {
  dim = existingDim(like, dim);
  Shape shape(like.rank() - dim, 1);
  shape[0] = like.size(dim);
  return reshape(values, shape);
}

} // namespace gradc::importer
