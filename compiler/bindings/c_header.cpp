#include "compiler/bindings/c_header.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

using namespace llvm;

namespace gradc {
namespace {

constexpr StringLiteral opening = R"(
#ifndef GRADC_$_H
#define GRADC_$_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Link with -lm and, on Linux, -lpthread.

   Tensors are dense and row-major, and need only their element's alignment. An output that overlaps another tensor
   is refused. bool is a byte that is 0 or 1; float16 and bfloat16 are their 16 bits. The end of this file has each
   tensor's type and size as constants.

   An entry point allocates nothing. Each model may be used by one thread at a time, and any number of them at once. */
typedef struct $_model $_model;

/* What each function returns that returns an int. A call that fails leaves the model's state as it was. */
enum {
  @_STATUS_OK,
  @_STATUS_CHECK_FAILED, /* at run time, such as for an index out of range */
  @_STATUS_BAD_ARGUMENT,
  @_STATUS_OUT_OF_MEMORY,
  @_STATUS_DEVICE_FAILED,
  @_STATUS_UNSUPPORTED_PROCESSOR,
  @_STATUS_FILE_FAILED
};
const char *$_status_message(int status);
/* Why the model's last failed call failed, in full. The text lasts until the next failure. */
const char *$_error(const $_model *model);
)";

constexpr StringLiteral creating = R"(
/* Makes a model that starts from seed 0 and uses one thread. If that fails, *model is good only for $_error and
   $_destroy. */
int $_create($_model **model);
/* Makes a model that reads the weights of `source`, and has its own copy of the state that forward changes. While
   weights are shared, whatever would change them is refused. The models may be destroyed in any order. */
int $_create_shared($_model **model, $_model *source);
)";

constexpr StringLiteral withoutSystem = R"(
/* This model needs no operating system: it has no threads or files, and takes no memory of its own. One that shares
   the weights of `source` has its own copy of the state that forward changes. */
)";

constexpr StringLiteral initializing =
    R"(/* These make a model in memory that is yours, at any alignment. It must stay while any model reads its weights. */
int $_init($_model **model, void *memory, int64_t bytes);
int $_init_shared($_model **model, void *memory, int64_t bytes, $_model *source);
)";

constexpr StringLiteral destroying = R"(/* Stops the model's threads, and frees the memory that it took. */
void $_destroy($_model *model);
)";

constexpr StringLiteral gpuFunctions = R"(
/* This model runs on an NVIDIA GPU: that of the CUDA context that is current at $_create, or else the first. With
   glibc before 2.34, also link with -ldl. After @_STATUS_DEVICE_FAILED the state may be lost.

   Each tensor of an entry point may be in host memory or in that GPU's. A call whose tensors are all on the GPU
   returns once its work is queued, unless the model has run-time checks; any other call waits for its results.

   Later work goes to `stream`, a CUstream or cudaStream_t of the GPU's primary context. It is NULL at first. */
int $_set_stream($_model *model, void *stream);
)";

constexpr StringLiteral stateFunctions = R"(
/* Puts all state back to its first value, drawing what is random from the seed. */
int $_reset($_model *model, uint64_t seed);
/* Starts the random numbers of later calls afresh, and leaves the weights alone. */
int $_set_seed($_model *model, uint64_t seed);
/* For every parameter group. The state "optimizer.lr" has a double for each, to set them apart. */
int $_set_learning_rate($_model *model, double rate);
/* Copy one state tensor out or in, in PyTorch's layout. The size in bytes must be exact. */
int $_get_state($_model *model, const char *name, void *data, int64_t bytes);
int $_set_state($_model *model, const char *name, const void *data, int64_t bytes);
)";

constexpr StringLiteral systemFunctions = R"(
/* Safetensors files. $_save writes the parameters and buffers, as PyTorch's state_dict has them, and $_save_all
   also the optimizer's and the random state. $_load reads either. A file is replaced only by a whole one. */
int $_load($_model *model, const char *path);
int $_save($_model *model, const char *path);
int $_save_all($_model *model, const char *path);

/* No thread starts before this asks for it. 0 is one for each usable processor. Results do not depend on the number. */
int $_set_threads($_model *model, int threads);
)";

constexpr StringLiteral closing = R"(
#ifdef __cplusplus
}
#endif

#endif
)";

class Header {
public:
  Header(const Interface &model, const HeaderFacts &facts) : model(model), facts(facts) {}

  std::string write() {
    fill(opening);
    declareLife();
    for (const Interface::Entry &entry : model.entries)
      declare(entry);
    fill(stateFunctions);
    if (!facts.freestanding)
      fill(systemFunctions);
    defineConstants();
    fill(closing);
    return text;
  }

private:
  void fill(StringRef pattern) { out << model.fill(pattern); }

  void define(const Twine &name, const Twine &value) { out << "#define " << name << ' ' << value << '\n'; }

  void declareLife() {
    fill(facts.freestanding ? withoutSystem : creating);
    if (!facts.gpu) {
      fill(initializing);
      define(model.constantPrefix + "_MODEL_BYTES", Twine(facts.footprint.bytes));
      define(model.constantPrefix + "_SHARED_MODEL_BYTES", Twine(facts.footprint.sharedBytes));
    }
    fill(destroying);
    if (!facts.weightsFile.empty()) {
      out << "\n/* A new model, and a reset, read the weights from " << quoted(facts.weightsFile);
      fill(" in the folder of the executable\n   or shared library that holds this code. A model that was made with "
           "@_STATUS_FILE_FAILED works after $_load. */\n");
    }
    out << "\n/* The processor whose code the model runs: of " << facts.targets
        << ", the best that this machine can. */\n";
    fill("const char *$_processor(const $_model *model);\n");
    if (facts.gpu)
      fill(gpuFunctions);
  }

  std::string typeText(const Interface::Entry &entry, const Interface::Tensor &tensor) const {
    std::string extents = tensor.rank()
                              ? join(model.extentsOf(entry, tensor), ", ")
                              : join(map_range(tensor.shapes, [](Dims shape) { return listed(shape); }), "] or [");
    return abi::nameOf(tensor.dtype) + ("[" + extents + "]");
  }

  void declare(const Interface::Entry &entry) {
    out << "\n/* " << entry.summary() << " */\nint " << model.prefix << '_' << entry.name << "(\n    " << model.prefix
        << "_model *model";
    std::string note;
    auto parameter = [&](const Twine &type, const Interface::Named &named, const Twine &meaning) {
      out << ',' << note << "\n    " << type << named.identifier;
      note = (" /* " + quoted(named.name) + meaning + " */").str();
    };
    for (auto [number, dim] : enumerate(model.dims))
      parameter("int64_t ", dim,
                number == entry.rowDim ? ", any number of rows; fastest at " + listed(dim.sizes, " or ")
                                       : ", which must be " + listed(dim.sizes, " or "));
    for (const Interface::Tensor &input : entry.inputs)
      parameter("const " + cType(input.dtype) + " *", input, ": " + typeText(entry, input));
    for (const Interface::Tensor &output : entry.outputs)
      parameter(cType(output.dtype) + " *", output, ": " + typeText(entry, output));
    out << ");" << note << '\n';
  }

  void defineConstants() {
    if (!model.dims.empty())
      out << "\n/* The largest size that each dim was compiled for. The shapes below are for these. */\n";
    for (const Interface::Dim &dim : model.dims)
      define(dim.constant, Twine(dim.sizes.back()) + " /* " + quoted(dim.name) + " */");
    for (const Interface::Entry &entry : model.entries) {
      for (const Interface::Tensor &input : entry.inputs)
        defineTensor(input, "input");
      for (const Interface::Tensor &output : entry.outputs)
        defineTensor(output, "output");
    }
    for (const Interface::State &state : model.states) {
      defineTensor(state, "state (" + stringifyRole(state.role) + ")");
      define(state.constant + "_NAME", quoted(state.name));
    }
  }

  void defineTensor(const Interface::Tensor &tensor, const Twine &kind) {
    if (!defined.insert(tensor.constant).second)
      return;
    Dims shape = tensor.shapes[0];
    out << "\n/* The " << kind << ' ' << quoted(tensor.name) << " */\n";
    define(tensor.constant + "_DTYPE", quoted(abi::nameOf(tensor.dtype)));
    define(tensor.constant + "_RANK", Twine(shape.size()));
    // C has no empty list.
    if (!shape.empty())
      define(tensor.constant + "_SHAPE", "{" + listed(shape) + "}");
    define(tensor.constant + "_ELEMENTS", Twine(product(shape)));
    define(tensor.constant + "_BYTES", Twine(product(shape) * abi::sizeOf(tensor.dtype)));
  }

  const Interface &model;
  const HeaderFacts &facts;
  std::string text;
  raw_string_ostream out{text};
  StringSet<> defined;
};

} // namespace

std::string headerText(const Interface &model, const HeaderFacts &facts) { return Header(model, facts).write(); }

} // namespace gradc
