#include "compiler/bindings/interface.h"

#include "codegen/llvm/descriptor.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

using namespace llvm;

namespace gradc {
namespace {

class Namer {
public:
  explicit Namer(const Interface &model) : model(model) {}

  void startFunction() {
    parameters = {};
    parameters.take(model.prefix + "_model");
    for (const Interface::Dim &dim : model.dims)
      parameters.take(dim.identifier);
  }

  /// The first word, `kind`, keeps a user's name clear of C's keywords and macros. A tensor that several entry points
  /// take has one constant.
  Interface::Named name(StringRef kind, StringRef name, mlir::Type type = {}) {
    std::string stem = identifier((kind + "_" + name).str());
    std::string &constant = known[{kind, name, type}];
    if (constant.empty())
      constant = constants.take(model.constantPrefix + "_" + StringRef(stem).upper());
    return {name, parameters.take(stem), constant};
  }

  Interface::Tensor tensor(StringRef kind, const NamedTensor &tensor) {
    return {
        name(kind, tensor.name, tensor.type), dtypeOf(tensor.type), {Shape(tensor.type.getShape())}, tensor.rowAxis};
  }

private:
  const Interface &model;
  Spellings parameters, constants;
  DenseMap<std::tuple<StringRef, StringRef, mlir::Type>, std::string> known;
};

} // namespace

std::string Spellings::take(const std::string &stem) {
  std::string spelling = stem;
  for (int &number = numbers.try_emplace(stem, 1).first->second; !taken.insert(spelling).second;)
    spelling = stem + "_" + std::to_string(++number);
  return spelling;
}

Interface::Interface(mlir::ModuleOp graph)
    : name(nameOf(graph)), prefix(symbolPrefix(graph)), constantPrefix(StringRef(prefix).upper()) {
  Namer namer(*this);
  namer.startFunction();
  for (auto [number, dim] : enumerate(graph.getOps<DimOp>()))
    dims.push_back({namer.name("dim", dim.getName()), sizesOf(graph, number)});

  for (const EntrySignature &signature : specializationsOf(graph)) {
    if (signature.index == 0)
      combinations.push_back(signature.dims);
    if (signature.index < entries.size()) {
      Entry &entry = entries[signature.index];
      for (auto [tensor, sized] : zip_equal(concat<Tensor>(entry.inputs, entry.outputs), signature.tensors()))
        tensor.shapes.emplace_back(sized.type.getShape());
      continue;
    }
    namer.startFunction();
    Entry &entry = entries.emplace_back(Entry{.name = signature.name, .rowDim = signature.rowDim});
    for (const NamedTensor &input : signature.inputs)
      entry.inputs.push_back(namer.tensor("in", input));
    for (const NamedTensor &output : signature.outputs)
      entry.outputs.push_back(namer.tensor("out", output));
  }

  namer.startFunction();
  for (StateOp state : visibleStates(graph))
    states.push_back({namer.tensor("state", {state.getSymName(), typeOf(state)}), state.getRole()});
}

std::optional<int64_t> Interface::Tensor::rank() const {
  if (all_equal(map_range(shapes, [](Dims shape) { return shape.size(); })))
    return shapes[0].size();
  return std::nullopt;
}

StringRef Interface::Entry::summary() const {
  return StringSwitch<StringRef>(name)
      .Case("forward", "Computes the outputs, in eval mode.")
      .Case("gradients", "Computes the loss and its gradients, in train mode.")
      .Case("apply", "Makes one optimizer update from the given gradients.")
      .Default("Computes the loss, in train mode, and makes one optimizer update.");
}

SmallVector<std::string> Interface::extentsOf(const Entry &entry, const Tensor &tensor) const {
  return map_to_vector(seq(*tensor.rank()), [&](int64_t axis) {
    auto extents = map_to_vector(tensor.shapes, [&](const Shape &shape) { return shape[axis]; });
    if (all_equal(extents) && axis != tensor.rowAxis)
      return itostr(extents[0]);
    for (auto [number, dim] : enumerate(dims)) {
      int64_t factor = extents[0] / std::max<int64_t>(dim.sizes.back(), 1);
      auto fits = [&](const auto &pair) { return std::get<0>(pair) == factor * std::get<1>(pair)[number]; };
      if (axis == tensor.rowAxis ? number == entry.rowDim : all_of(zip_equal(extents, combinations), fits))
        return (factor == 1 ? "" : itostr(factor) + " * ") + dim.identifier;
    }
    return listed(extents, " or ");
  });
}

std::string Interface::fill(StringRef pattern) const {
  std::string text;
  for (char c : pattern)
    text += c == '$' ? StringRef(prefix) : c == '@' ? StringRef(constantPrefix) : StringRef(&c, 1);
  return text;
}

std::string listed(Dims numbers, StringRef separator) { return join(map_range(numbers, itostr), separator); }

std::string quoted(StringRef name) {
  std::string result = "\"";
  raw_string_ostream out(result);
  for (char c : name) {
    if (isPrint(c) && !StringRef("\"\\*?").contains(c))
      out << c;
    else
      out << format("\\%03o", static_cast<uint8_t>(c));
  }
  return result + '"';
}

StringRef cType(DType dtype) {
  constexpr StringLiteral names[] = {"float",   "double",  "uint16_t", "uint16_t", "int8_t",
                                     "uint8_t", "int16_t", "int32_t",  "int64_t",  "uint8_t"};
  return names[static_cast<size_t>(dtype)];
}

} // namespace gradc
