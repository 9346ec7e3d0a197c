#include "compiler/bindings/casadi_interface.h"

#include "compiler/bindings/interface.h"
#include "ir/graph/error.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace gradc::casadi {
namespace {

/// The symbols have assembler names, so a model may be called `double`. The text's own names start or end with
/// an underscore, as no model's does.
constexpr StringLiteral opening = R"(
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef long long Int;
typedef struct { const char *name; const Int *sparsity; Int elements; } Matrix;

int gradc_create(void **model);
void gradc_destroy(void *model);
const char *gradc_error(const void *model);
int gradc_call(void *model, Int entry, const Int *dims, void *const *tensors);

/* CasADi may call from many threads. Each call borrows a model, so there are as many as ever ran at once. */
typedef struct Idle { void *model; struct Idle *next; } Idle;
static Idle *idle_;
static pthread_mutex_t lock_ = PTHREAD_MUTEX_INITIALIZER;

static void discard_(Idle *one) {
  gradc_destroy(one->model);
  free(one);
}

__attribute__((destructor)) static void unload_(void) {
  for (Idle *one; (one = idle_); discard_(one))
    idle_ = one->next;
}

static int run_(Int entry, void *const *tensors) {
  pthread_mutex_lock(&lock_);
  Idle *one = idle_;
  idle_ = one ? one->next : 0;
  pthread_mutex_unlock(&lock_);
  int status = one ? 0 : (one = calloc(1, sizeof *one)) ? gradc_create(&one->model) : 1;
  if (status || (status = gradc_call(one->model, entry, 0, tensors))) {
    fprintf(stderr, "%s\n", gradc_error(one ? one->model : 0));
    if (one)
      discard_(one);
    return status;
  }
  pthread_mutex_lock(&lock_);
  one->next = idle_;
  idle_ = one;
  pthread_mutex_unlock(&lock_);
  return 0;
}

/* A null input is zeros, and a null output is not wanted. */
static int call_(Int entry, const Matrix *matrix, Int inputs, Int outputs, const double **arg, double **res, double *w) {
  double *start = w;
  for (Int i = 0; i < inputs; ++i, w += matrix++->elements) {
    if (arg[i])
      memcpy(w, arg[i], matrix->elements * sizeof *w);
    else
      memset(w, 0, matrix->elements * sizeof *w);
  }
  if (run_(entry, (void *[]){start, w}))
    return 1;
  for (Int i = 0; i < outputs; ++i, w += matrix++->elements)
    if (res[i])
      memcpy(res[i], w, matrix->elements * sizeof *w);
  return 0;
}

#define EXPORT(type, n, symbol, suffix, parameters) \
  type f##n##suffix parameters __asm__(symbol #suffix); type f##n##suffix parameters
#define FUNCTION(n, symbol, inputs, outputs, work) \
  EXPORT(int, n, symbol, , (const double **arg, double **res, Int *iw, double *w, int mem)) { \
    return call_(n, _##n, inputs, outputs, arg, res, w); \
  } \
  EXPORT(Int, n, symbol, _n_in, (void)) { return inputs; } \
  EXPORT(Int, n, symbol, _n_out, (void)) { return outputs; } \
  EXPORT(const char *, n, symbol, _name_in, (Int i)) { return _##n[i].name; } \
  EXPORT(const char *, n, symbol, _name_out, (Int i)) { return _##n[inputs + i].name; } \
  EXPORT(const Int *, n, symbol, _sparsity_in, (Int i)) { return _##n[i].sparsity; } \
  EXPORT(const Int *, n, symbol, _sparsity_out, (Int i)) { return _##n[inputs + i].sparsity; } \
  EXPORT(int, n, symbol, _work, (Int *arg, Int *res, Int *iw, Int *w)) { \
    if (arg) *arg = inputs; \
    if (res) *res = outputs; \
    if (iw) *iw = 0; \
    if (w) *w = work; \
    return 0; \
  }
)";

/// What that text, or code that LLVM adds, may refer to.
constexpr StringLiteral librarySymbols[] = {
    "calloc", "free", "fprintf", "stderr", "memcpy", "memmove", "memset", "pthread_mutex_lock", "pthread_mutex_unlock"};

} // namespace

std::string interfaceText(mlir::ModuleOp graph, const Module &code, ArrayRef<Function> functions) {
  const std::string &name = functions.front().name;
  if (const GlobalValue *other = code.getNamedValue(name);
      (other && !other->hasLocalLinkage()) || is_contained(librarySymbols, name))
    throw UserError(errorMessage(graph.getLoc(), "the model's function " + name +
                                                     " would hide one that it needs; give it another --name"));
  std::string text(opening);
  raw_string_ostream out(text);
  for (auto [number, function] : enumerate(functions)) {
    int64_t work = 0;
    out << "static const Matrix _" << number << "[] = {\n";
    for (const Matrix &matrix : concat<const Matrix>(function.inputs, function.outputs)) {
      // After the sizes, a 1 means dense. Otherwise each column's start follows, and all of them are 0.
      out << formatv("  {{{0}, (const Int[{1}]){{{2}, {3}, {4}}, {5}},\n", quoted(matrix.name),
                     matrix.dense ? 3 : 3 + matrix.columns, matrix.rows, matrix.columns, int{matrix.dense},
                     matrix.elements());
      work += matrix.elements();
    }
    out << formatv("};\nFUNCTION({0}, \"{1}\", {2}, {3}, {4})\n", number, function.name, function.inputs.size(),
                   function.outputs.size(), work);
  }
  return text;
}

} // namespace gradc::casadi
