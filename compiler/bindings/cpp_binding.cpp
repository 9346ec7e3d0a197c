#include "compiler/bindings/interface_files.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace gradc {
namespace {

// In these, `^` stands for the class.
constexpr StringLiteral opening = R"(
#ifndef GRADC_$_HPP
#define GRADC_$_HPP

#include "$.h"

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

#ifndef GRADC_HAS_MODEL_ERROR
#define GRADC_HAS_MODEL_ERROR
namespace gradc {
struct ModelError : std::runtime_error {
  ModelError(int code, const std::string &message) : std::runtime_error(message), status(code) {}
  int status;
};
} // namespace gradc
#endif

extern "C" int $_tensor_type($_model *, int64_t entry, const int64_t *dims, int64_t tensor, int64_t *type);

/* Owns a model, and needs C++20. Each function is that of $.h, which gives the shapes. A failure, or a span of the
   wrong size, throws gradc::ModelError. */
class ^ {
public:
)";

constexpr StringLiteral creating = R"(  ^() {
    $_model *made = nullptr;
    adopt(::$_create(&made), made);
  }
  /* A model that reads this one's weights. */
  ^ share() {
    $_model *made = nullptr;
    return ^(::$_create_shared(&made, get()), made);
  }
  void load(const std::string &path) { check(::$_load(get(), path.c_str())); }
  void save(const std::string &path) { check(::$_save(get(), path.c_str())); }
  void save_all(const std::string &path) { check(::$_save_all(get(), path.c_str())); }
  void set_threads(int threads) { check(::$_set_threads(get(), threads)); }
)";

constexpr StringLiteral initializing = R"(  /* In @_MODEL_BYTES that outlast it. */
  explicit ^(std::span<std::byte> memory) {
    $_model *made = nullptr;
    adopt(::$_init(&made, memory.data(), static_cast<int64_t>(memory.size())), made);
  }
)";

constexpr StringLiteral gpuFunctions = R"(  void set_stream(void *stream) { check(::$_set_stream(get(), stream)); }
)";

constexpr StringLiteral closing = R"(
  void reset(uint64_t seed) { check(::$_reset(get(), seed)); }
  void set_seed(uint64_t seed) { check(::$_set_seed(get(), seed)); }
  void set_learning_rate(double rate) { check(::$_set_learning_rate(get(), rate)); }
  /* `values` is an array, a vector or a span. */
  template <typename Values>
  void get_state(const char *name, Values &&values) {
    std::span<std::byte> bytes = std::as_writable_bytes(std::span(values));
    check(::$_get_state(get(), name, bytes.data(), static_cast<int64_t>(bytes.size())));
  }
  template <typename Values>
  void set_state(const char *name, const Values &values) {
    std::span<const std::byte> bytes = std::as_bytes(std::span(values));
    check(::$_set_state(get(), name, bytes.data(), static_cast<int64_t>(bytes.size())));
  }

  $_model *get() const { return model.get(); }

private:
  struct Destroy {
    void operator()($_model *made) const { ::$_destroy(made); }
  };
  struct Given {
    const char *name;
    std::size_t elements;
  };

  /* `made` is a reference, so that it is read after the call that gives the status. */
  ^(int status, $_model *&made) { adopt(status, made); }
  void adopt(int status, $_model *&made) {
    model.reset(made);
    check(status);
  }

  void check(int status) const {
    if (status != @_STATUS_OK)
      throw gradc::ModelError(status, model ? ::$_error(get()) : ::$_status_message(status));
  }

  void check(int64_t entry, std::initializer_list<int64_t> dims, std::initializer_list<Given> tensors) const {
    int64_t number = 0, type[34];
    for (const Given &given : tensors) {
      check(::$_tensor_type(get(), entry, dims.begin(), number++, type));
      std::size_t elements = 1;
      for (int64_t axis = 0; axis < type[1]; ++axis)
        elements *= static_cast<std::size_t>(type[2 + axis]);
      if (given.elements != elements)
        throw gradc::ModelError(@_STATUS_BAD_ARGUMENT, "tensor '" + std::string(given.name) + "' needs " +
                                std::to_string(elements) + " elements, not " + std::to_string(given.elements));
    }
  }

  std::unique_ptr<$_model, Destroy> model;
};

#endif
)";

/// A scalar is a value or a reference, and any other tensor a span.
std::string methodText(const Interface &model, size_t index) {
  const Interface::Entry &entry = model.entries[index];
  SmallVector<std::string> parameters, dims, sizes, arguments{"get()"};
  for (const Interface::Dim &dim : model.dims) {
    parameters.push_back("int64_t " + dim.identifier);
    dims.push_back(dim.identifier);
    arguments.push_back(dim.identifier);
  }
  auto add = [&](const Interface::Tensor &tensor, bool isInput) {
    std::string type = cType(tensor.dtype).str(), name = tensor.identifier;
    bool isScalar = tensor.rank() == 0;
    parameters.push_back(isScalar ? type + (isInput ? " " : " &") + name
                                  : "std::span<" + (isInput ? "const " + type : type) + "> " + name);
    sizes.push_back("{" + quoted(tensor.name) + ", " + (isScalar ? "1" : name + ".size()") + "}");
    arguments.push_back(isScalar ? "&" + name : name + ".data()");
  };
  for (const Interface::Tensor &input : entry.inputs)
    add(input, /*isInput=*/true);
  for (const Interface::Tensor &output : entry.outputs)
    add(output, /*isInput=*/false);
  return formatv(
      "\n  /* {0} */\n  void {1}({2}) {{\n    check({3}, {{{4}}, {{{5}});\n    check(::{6}_{1}({7}));\n  }\n",
      entry.summary(), entry.name, join(parameters, ", "), index, join(dims, ", "), join(sizes, ", "), model.prefix,
      join(arguments, ", "));
}

} // namespace

std::string cppText(const Interface &model, const HeaderFacts &facts) {
  std::string name = convertToCamelFromSnakeCase(model.prefix, /*capitalizeFirst=*/true) + "Model";
  auto fill = [&](StringRef pattern) { return join(split(model.fill(pattern), '^'), name); };
  std::string text = fill(opening);
  if (!facts.freestanding)
    text += fill(creating);
  text += fill(facts.gpu ? gpuFunctions : initializing);
  for (size_t index : seq(model.entries.size()))
    text += methodText(model, index);
  return text + fill(closing);
}

} // namespace gradc
