#include "passes/graph/casadi_functions.h"

#include "ir/analysis/signature.h"
#include "ir/graph/primitives.h"
#include "ir/ops/derivatives.h"
#include "passes/graph/select_entries.h"
#include "passes/passes.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace gradc::casadi {
namespace {

/// A derivative with more elements than this is left out, and CasADi does without it.
constexpr int64_t mostElements = int64_t{1} << 22;

struct Recipe : Function {
  /// Builds the joined outputs from the joined inputs.
  std::function<Tensor(Tensor)> build;
};

int64_t elementsOf(ArrayRef<Matrix> matrices) {
  return llvm::sum_of(llvm::map_range(matrices, [](const Matrix &matrix) { return matrix.elements(); }));
}

/// Cuts the dimension `dim` of `joined` into a piece for each matrix.
std::vector<Tensor> cut(Tensor joined, int64_t dim, ArrayRef<Matrix> matrices) {
  std::vector<Tensor> pieces;
  for (int64_t start = 0; const Matrix &matrix : matrices) {
    pieces.push_back(prim::slice(joined, dim, start, matrix.elements()));
    start += matrix.elements();
  }
  return pieces;
}

Tensor byColumns(Tensor matrix) { return prim::reshape(prim::transpose(matrix, {1, 0}), matrix.numel()); }

/// A tensor's first dimension gives the rows, and all the others the columns.
std::vector<Matrix> matricesOf(ArrayRef<NamedTensor> tensors) {
  std::vector<Matrix> matrices;
  for (const NamedTensor &tensor : tensors) {
    Dims shape = tensor.type.getShape();
    size_t first = std::min<size_t>(shape.size(), 1);
    matrices.push_back({tensor.name.str(), product(shape.take_front(first)), product(shape.drop_front(first))});
  }
  return matrices;
}

Recipe functionOf(const std::string &name, const EntrySignature &signature, EntryOp forward) {
  Function function{name, matricesOf(signature.inputs), matricesOf(signature.outputs)};
  Block *body = forward.getBody();
  return {function, [function, body](Tensor joined) {
            IRMapping copies;
            for (auto [argument, matrix, piece] :
                 llvm::zip_equal(body->getArguments(), function.inputs, cut(joined, 0, function.inputs))) {
              Tensor rows = prim::transpose(prim::reshape(piece, {matrix.columns, matrix.rows}), {1, 0});
              copies.map(argument,
                         prim::cast(prim::reshape(rows, shapeOf(argument)), dtypeOf(argument.getType())).value());
            }
            for (Operation &op : body->without_terminator())
              Scope::current().builder.clone(op, copies);
            std::vector<Tensor> outputs;
            for (auto [result, matrix] : llvm::zip_equal(body->getTerminator()->getOperands(), function.outputs))
              outputs.push_back(byColumns(
                  prim::reshape(prim::cast(copies.lookup(result), DType::float64), {matrix.rows, matrix.columns})));
            return prim::concat(outputs, 0);
          }};
}

void appendRenamed(std::vector<Matrix> &to, const std::string &prefix, ArrayRef<Matrix> matrices, bool dense) {
  for (const Matrix &matrix : matrices)
    to.push_back({prefix + matrix.name, matrix.rows, matrix.columns, dense && matrix.dense});
}

/// A block for each output and each input.
Recipe jacobianOf(const Recipe &function) {
  Recipe result{{"jac_" + function.name, function.inputs}};
  appendRenamed(result.inputs, "out_", function.outputs, /*dense=*/false);
  for (const Matrix &output : function.outputs)
    for (const Matrix &input : function.inputs)
      result.outputs.push_back({"jac_" + output.name + "_" + input.name, output.rows * output.columns,
                                input.rows * input.columns, output.dense && input.dense});
  result.build = [function](Tensor joined) {
    std::vector<Tensor> blocks;
    for (Tensor rows : cut(jacobian(function.build(joined), joined), 0, function.outputs))
      for (Tensor block : cut(rows, 1, function.inputs))
        blocks.push_back(byColumns(block));
    return prim::concat(blocks, 0);
  };
  return result;
}

/// The gradient for each input, given a seed for each output.
Recipe adjointOf(const Recipe &function) {
  Recipe result{{"adj1_" + function.name, function.inputs}};
  appendRenamed(result.inputs, "out_", function.outputs, /*dense=*/false);
  appendRenamed(result.inputs, "adj_", function.outputs, /*dense=*/true);
  appendRenamed(result.outputs, "adj_", function.inputs, /*dense=*/true);
  result.build = [function](Tensor joined) {
    int64_t count = elementsOf(function.inputs);
    Tensor inputs = prim::slice(joined, 0, 0, count), seeds = prim::slice(joined, 0, count, joined.numel() - count);
    return prim::grad(function.build(inputs), seeds, inputs).front();
  };
  return result;
}

/// CasADi refuses a name that two of a function's matrices have.
void separateNames(Function &function) {
  llvm::StringSet<> taken;
  for (Matrix &matrix : llvm::concat<Matrix>(function.inputs, function.outputs))
    while (!taken.insert(matrix.name).second)
      matrix.name += '_';
}

void addEntry(OpBuilder &builder, Location location, const Recipe &recipe) {
  OpBuilder::InsertionGuard guard(builder);
  EntryOp entry = presets::forward.create(builder, location, {"inputs"}, {"outputs"});
  entry.setName("casadi_" + recipe.name);
  Block *block = builder.createBlock(&entry.getRegion());
  Scope scope(builder, location);
  Tensor joined = block->addArgument(prim::tensorType(elementsOf(recipe.inputs), DType::float64), location);
  build<YieldOp>(recipe.build(joined).value());
}

std::vector<Recipe> recipesOf(ModuleOp graph) {
  auto refuse = [&](const Twine &cause) { throw UserError(errorMessage(graph.getLoc(), cause)); };
  requireForward(graph, "CasADi");
  if (llvm::any_of(graph.getOps<EntryOp>(), isExtra))
    refuse("CasADi takes one size of each dim");
  std::vector<EntrySignature> signatures = signaturesOf(graph);
  const EntrySignature &signature = signatures.front();
  if (signature.inputs.empty() || signature.outputs.empty())
    refuse("CasADi calls 'forward', so the graph needs outputs that depend on inputs");
  EntryOp forward = signature.op;
  for (WriteOp write : forward.getOps<WriteOp>())
    refuse("CasADi needs a function of the inputs alone, but 'forward' changes '" + write.getState() + "'");

  Recipe function = functionOf(symbolPrefix(graph), signature, forward);
  separateNames(function);
  Recipe first = jacobianOf(function), adjoint = adjointOf(function);
  std::vector<Recipe> recipes{function, adjoint};
  for (const Recipe &dense : {first, jacobianOf(adjoint), jacobianOf(first)})
    if (elementsOf(dense.outputs) <= mostElements)
      recipes.push_back(dense);
  return recipes;
}

} // namespace

std::vector<Function> functionsOf(ModuleOp graph) {
  std::vector<Recipe> recipes = recipesOf(graph);
  llvm::for_each(recipes, separateNames);
  return {recipes.begin(), recipes.end()};
}

} // namespace gradc::casadi

void gradc::buildCasadiEntries(ModuleOp graph, const PassOptions &options) {
  if (!options.casadi)
    return;
  auto entries = llvm::filter_to_vector(graph.getOps<EntryOp>(), std::not_fn(isInternal));
  OpBuilder builder = OpBuilder::atBlockEnd(graph.getBody());
  for (const casadi::Recipe &recipe : casadi::recipesOf(graph))
    casadi::addEntry(builder, graph.getLoc(), recipe);
  for (EntryOp entry : entries)
    entry.erase();
}
