// Loads a compiled model, and calls its entry points on NumPy arrays. Whatever need not be fast is written in Python.
#include "runtime/abi/sizing.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <numpy/arrayobject.h>

#include <algorithm>
#include <dlfcn.h>
#include <mutex>
#include <numeric>
#include <pthread.h>
#include <set>
#include <sys/mman.h>

namespace nb = nanobind;

namespace gradc::python {
namespace {

struct CheckError : std::runtime_error {
  using runtime_error::runtime_error;
};

/// NumPy has no bfloat16, so its bits stand in.
int numpyType(abi::DType dtype) {
  constexpr int types[] = {NPY_FLOAT32, NPY_FLOAT64, NPY_FLOAT16, NPY_INT16, NPY_INT8,
                           NPY_UINT8,   NPY_INT16,   NPY_INT32,   NPY_INT64, NPY_BOOL};
  return types[static_cast<int64_t>(dtype)];
}

nb::tuple describe(const abi::Tensor &tensor) {
  std::vector<int64_t> shape(tensor.shape.begin(), tensor.shape.end());
  return nb::make_tuple(tensor.name, abi::nameOf(tensor.dtype), nb::tuple(nb::cast(shape)));
}

nb::list describe(abi::List<abi::Tensor> tensors) {
  nb::list all;
  for (const abi::Tensor &tensor : tensors)
    all.append(describe(tensor));
  return all;
}

void *pointer(uintptr_t address) { return reinterpret_cast<void *>(address); } // NOLINT(performance-no-int-to-ptr)

/// One model's state, which one thread uses at a time.
class Model {
public:
  explicit Model(const std::string &path) : library(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL), dlclose) {
    if (!library)
      throw std::runtime_error(dlerror());
    program = find<decltype(gradc_describe)>("gradc_describe")();
    callEntry = find<decltype(gradc_call)>("gradc_call");
    startThreads = find<decltype(gradc_set_threads)>("gradc_set_threads");
    abi::Model *created = nullptr;
    int status = find<decltype(gradc_create)>("gradc_create")(&created);
    model = {created, find<decltype(gradc_destroy)>("gradc_destroy")};
    check(status);
    std::scoped_lock lock(livingMutex);
    living.insert(this);
  }
  ~Model() {
    std::scoped_lock lock(livingMutex);
    living.erase(this);
  }

  void call(const abi::Entry &entry, void *const *tensors) {
    alone([&] {
      if (!threadsStarted)
        check(startThreads(model.get(), threads));
      threadsStarted = true;
      return callEntry(model.get(), entry.index, entry.dims, tensors);
    });
  }

  bool isOnGpu() const { return dlsym(library.get(), "gradc_set_stream"); }

  void callOnStream(const abi::Entry &entry, const std::vector<uintptr_t> &addresses, uintptr_t stream) {
    std::vector<void *> tensors(addresses.size());
    std::ranges::transform(addresses, tensors.begin(), pointer);
    alone([&] {
      check(find<int(abi::Model *, void *)>("gradc_set_stream")(model.get(), pointer(stream)));
      return callEntry(model.get(), entry.index, entry.dims, tensors.data());
    });
  }

  void setThreads(int count) {
    alone([&] {
      threadsStarted = false;
      check(startThreads(model.get(), count));
      threads = count;
      threadsStarted = true;
      return abi::ok;
    });
  }

  /// Calls the function of runtime/abi/abi.h that has this name and type.
  template <typename Function, typename... Arguments>
  void invoke(const char *name, Arguments... arguments) {
    alone([&] { return find<Function>(name)(model.get(), arguments...); });
  }

  /// A child process has no threads but the one that forks. So calls end and workers stop before a fork, and the next
  /// call on either side starts them again.
  static void beforeFork() {
    livingMutex.lock();
    for (Model *each : living) {
      each->mutex.lock();
      each->startThreads(each->model.get(), 1);
      each->threadsStarted = false;
    }
  }
  static void afterFork() {
    for (Model *each : living)
      each->mutex.unlock();
    livingMutex.unlock();
  }

  const abi::Program *program;

private:
  template <typename Function>
  Function *find(const char *name) const {
    void *function = dlsym(library.get(), name);
    if (!function)
      throw std::runtime_error(dlerror());
    return reinterpret_cast<Function *>(function);
  }

  /// The GIL is never awaited while the mutex is held.
  template <typename Body>
  void alone(Body body) {
    nb::gil_scoped_release release;
    std::scoped_lock lock(mutex);
    check(body());
  }

  void check(int status) const {
    if (status == abi::ok)
      return;
    const char *message = find<decltype(gradc_error)>("gradc_error")(model.get());
    if (status == abi::checkFailed)
      throw CheckError(message);
    if (status == abi::badArgument)
      throw std::invalid_argument(message);
    throw std::runtime_error(message);
  }

  static inline std::mutex livingMutex;
  static inline std::set<Model *> living;

  std::unique_ptr<void, int (*)(void *)> library;
  std::unique_ptr<abi::Model, decltype(&gradc_destroy)> model{nullptr, nullptr};
  decltype(&gradc_call) callEntry;
  decltype(&gradc_set_threads) startThreads;
  std::mutex mutex;
  int threads = 0;
  bool threadsStarted = false;
};

/// Makes the arrays for one output. Memory is used again only when no array refers to it, and so has its pages already.
class Results {
public:
  explicit Results(const abi::Tensor &tensor) : tensor(tensor) {}

  nb::object make() {
    auto idle = std::ranges::find_if(blocks, [](nb::handle block) { return block && Py_REFCNT(block.ptr()) == 1; });
    nb::object block = idle == std::end(blocks) ? blocks[oldest++ % std::size(blocks)] = allocate() : *idle;
    PyObject *array = PyArray_New(&PyArray_Type, tensor.shape.size, tensor.shape.items, numpyType(tensor.dtype),
                                  nullptr, PyCapsule_GetPointer(block.ptr(), nullptr), 0, NPY_ARRAY_CARRAY, nullptr);
    nb::object result = nb::steal(array);
    if (!array || PyArray_SetBaseObject(reinterpret_cast<PyArrayObject *>(array), block.release().ptr()) != 0)
      throw nb::python_error();
    return result;
  }

private:
  nb::object allocate() const {
    constexpr int64_t line = 64, hugePage = 2 << 20;
    int64_t alignment = tensor.bytes() >= hugePage ? hugePage : line;
    int64_t bytes = std::max((tensor.bytes() + alignment - 1) / alignment * alignment, line);
    void *data = std::aligned_alloc(alignment, bytes);
    if (!data)
      throw std::bad_alloc();
    if (alignment == hugePage)
      madvise(data, bytes, MADV_HUGEPAGE);
    return nb::capsule(data, [](void *block) noexcept { std::free(block); });
  }

  const abi::Tensor &tensor;
  /// In `y = model.forward(x)`, the last result lives until the next has been made.
  nb::object blocks[2];
  size_t oldest = 0;
};

/// An entry point at one size of each dim.
class Sized {
public:
  Sized(std::shared_ptr<Model> model, const abi::Entry &entry, std::unique_ptr<abi::SizedEntry> owned = nullptr)
      : entry(entry), model(std::move(model)), owned(std::move(owned)),
        results(entry.outputs.begin(), entry.outputs.end()) {}

  /// Does nothing, and gives null, unless each `argument(i)` is exactly the array that input i needs.
  template <typename Argument>
  nb::object tryOn(Argument argument) {
    Pointers tensors(entry);
    for (int64_t i = 0; i < entry.inputs.size; ++i)
      if (tensors.data[i] = dataOf(argument(i), entry.inputs[i]); !tensors.data[i])
        return {};
    return run(tensors, /*bare=*/results.size() == 1);
  }

  /// The caller has checked what lies at each address. The results are a tuple.
  nb::object runAt(const std::vector<uintptr_t> &inputs) {
    Pointers tensors(entry);
    for (int64_t i = 0; i < entry.inputs.size; ++i)
      tensors.data[i] = pointer(inputs.at(i));
    return run(tensors, /*bare=*/false);
  }

  /// The same on a GPU, where the caller makes the outputs too.
  void runOnStream(const std::vector<uintptr_t> &tensors, uintptr_t stream) {
    model->callOnStream(entry, tensors, stream);
  }

  const abi::Entry &entry;

private:
  struct Pointers {
    explicit Pointers(const abi::Entry &entry) {
      if (size_t count = entry.inputs.size + entry.outputs.size; count > std::size(few)) {
        many.resize(count);
        data = many.data();
      }
    }
    void *few[16], **data = few;
    std::vector<void *> many;
  };

  static void *dataOf(nb::handle object, const abi::Tensor &tensor) {
    auto *array = reinterpret_cast<PyArrayObject *>(object.ptr());
    bool fits = PyArray_CheckExact(array) && PyArray_TYPE(array) == numpyType(tensor.dtype) &&
                PyArray_ISCARRAY_RO(array) && PyArray_NDIM(array) == tensor.shape.size &&
                std::equal(tensor.shape.begin(), tensor.shape.end(), PyArray_DIMS(array));
    return fits ? PyArray_DATA(array) : nullptr;
  }

  nb::object run(Pointers &tensors, bool bare) {
    nb::object all = nb::steal(PyTuple_New(results.size()));
    for (size_t i = 0; i < results.size(); ++i) {
      PyObject *array = results[i].make().release().ptr();
      PyTuple_SET_ITEM(all.ptr(), i, array);
      tensors.data[entry.inputs.size + i] = PyArray_DATA(reinterpret_cast<PyArrayObject *>(array));
    }
    model->call(entry, tensors.data);
    return bare ? nb::borrow(PyTuple_GET_ITEM(all.ptr(), 0)) : all;
  }

  std::shared_ptr<Model> model;
  std::unique_ptr<abi::SizedEntry> owned;
  std::vector<Results> results;
};

/// An entry point. Arguments that are exactly the arrays it needs go straight through, and all others to `fallback`.
class Entry {
public:
  using Shapes = std::vector<std::vector<int64_t>>;

  Entry(std::shared_ptr<Model> model, int64_t index) : model(std::move(model)), program(*this->model->program) {
    for (const abi::Entry &entry : program.specializations)
      if (entry.index == index)
        sizes.push_back(std::make_shared<Sized>(this->model, entry));
    compiled = sizes.size();
  }

  nb::object call(const nb::args &args, const nb::kwargs &kwargs) {
    if (args.size() == arity && kwargs.empty())
      for (const std::shared_ptr<Sized> &sized : sizes)
        // Another thread may replace it during the call.
        if (nb::object result = std::shared_ptr(sized)->tryOn([&](int64_t input) { return args[positions[input]]; }))
          return result;
    return fallback(nb::find(this), args, kwargs);
  }

  /// The sizes at which the inputs have these shapes, or else the largest.
  std::shared_ptr<Sized> at(const Shapes &shapes) {
    auto fits = [&](const abi::Entry &entry) {
      return std::ranges::equal(entry.inputs, shapes, std::ranges::equal, &abi::Tensor::shape);
    };
    if (auto found = std::ranges::find_if(sizes, [&](auto &each) { return fits(each->entry); }); found != sizes.end())
      return *found;
    std::unique_ptr<abi::SizedEntry> rows = abi::findRows(program, sizes[0]->entry, fits, [&](int64_t i) {
      return std::reduce(shapes.at(i).begin(), shapes.at(i).end(), int64_t{1}, std::multiplies());
    });
    if (!rows)
      return sizes[0];
    sizes.resize(compiled);
    const abi::Entry &entry = *rows;
    return sizes.emplace_back(std::make_shared<Sized>(model, entry, std::move(rows)));
  }

  std::shared_ptr<Sized> largest() const { return sizes[0]; }
  bool hasOtherSizes() const { return compiled > 1 || sizes[0]->entry.rowDim >= 0; }
  std::string otherSizesText() const { return abi::otherSizesText(program, sizes[0]->entry); }

  nb::object fallback;
  /// A call with `arity` arguments has each input at its place in `positions`.
  size_t arity = SIZE_MAX;
  std::vector<size_t> positions;

private:
  std::shared_ptr<Model> model;
  const abi::Program &program;
  /// Those that were compiled, and then the number of rows that was last asked for.
  std::vector<std::shared_ptr<Sized>> sizes;
  size_t compiled;
};

nb::list statesOf(const Model &model) {
  constexpr const char *roles[] = {"parameter", "frozen", "buffer", "optimizer", "random"};
  nb::list states;
  for (const abi::State &state : model.program->states)
    states.append(nb::make_tuple(describe(state.tensor), roles[static_cast<int64_t>(state.role)]));
  return states;
}

nb::list entriesOf(const Model &model) {
  nb::list entries;
  for (const abi::Entry &entry : model.program->entries)
    entries.append(nb::make_tuple(entry.name, describe(entry.inputs), describe(entry.outputs)));
  return entries;
}

} // namespace
} // namespace gradc::python

NB_MODULE(_native, module) {
  using namespace gradc::python;
  if (_import_array() < 0)
    throw nb::python_error();
  pthread_atfork(Model::beforeFork, Model::afterFork, Model::afterFork);
  nb::set_leak_warnings(false);
  nb::exception<CheckError> checkError(module, "CheckError", PyExc_ValueError);

  nb::class_<Model>(module, "Model")
      .def(nb::init<const std::string &>())
      .def("inputs", [](const Model &model) { return describe(model.program->inputs); })
      .def("is_on_gpu", &Model::isOnGpu)
      .def("states", statesOf)
      .def("entries", entriesOf)
      .def("set_threads", &Model::setThreads)
      .def("reset", [](Model &model, uint64_t seed) { model.invoke<decltype(gradc_reset)>("gradc_reset", seed); })
      .def("set_learning_rate",
           [](Model &model, double rate) {
             model.invoke<decltype(gradc_set_learning_rate)>("gradc_set_learning_rate", rate);
           })
      .def("get_state",
           [](Model &model, const char *name, uintptr_t data, int64_t bytes) {
             model.invoke<decltype(gradc_get_state)>("gradc_get_state", name, pointer(data), bytes);
           })
      .def("set_state", [](Model &model, const char *name, uintptr_t data, int64_t bytes) {
        model.invoke<decltype(gradc_set_state)>("gradc_set_state", name, pointer(data), bytes);
      });

  nb::class_<Sized>(module, "Sized")
      .def("inputs", [](const Sized &sized) { return describe(sized.entry.inputs); })
      .def("outputs", [](const Sized &sized) { return describe(sized.entry.outputs); })
      .def("run", &Sized::runAt)
      .def("run_on_stream", &Sized::runOnStream);

  nb::class_<Entry>(module, "Entry")
      .def(nb::init<std::shared_ptr<Model>, int64_t>())
      .def("__call__", &Entry::call)
      .def("at", &Entry::at)
      .def("largest", &Entry::largest)
      .def("has_other_sizes", &Entry::hasOtherSizes)
      .def("other_sizes_text", &Entry::otherSizesText)
      .def_rw("fallback", &Entry::fallback)
      .def_rw("arity", &Entry::arity)
      .def_rw("positions", &Entry::positions);
}
