#include "compiler/bindings/c_interface.h"

#include "codegen/llvm/descriptor.h"
#include "compiler/bindings/interface.h"
#include "ir/graph/error.h"

#include "llvm/IR/IRBuilder.h"

using namespace llvm;

namespace gradc {
namespace {

/// `int name(model, dims..., tensors...)`, which gathers its arguments for `gradc_call`.
void defineEntry(Module &code, const Twine &name, int64_t index, size_t dims, size_t tensors) {
  IRBuilder<> builder(code.getContext());
  SmallVector<Type *> parameters{builder.getPtrTy()};
  parameters.append(dims, builder.getInt64Ty());
  parameters.append(tensors, builder.getPtrTy());
  Function *function = Function::Create(FunctionType::get(builder.getInt32Ty(), parameters, /*isVarArg=*/false),
                                        GlobalValue::ExternalLinkage, name, code);
  function->setDoesNotThrow();
  builder.SetInsertPoint(BasicBlock::Create(code.getContext(), "", function));
  auto gather = [&](Type *type, size_t first, size_t count) {
    Value *array = builder.CreateAlloca(ArrayType::get(type, count));
    for (size_t i = 0; i < count; ++i)
      builder.CreateStore(function->getArg(first + i), builder.CreateConstGEP1_64(type, array, i));
    return array;
  };
  builder.CreateRet(
      builder.CreateCall(code.getFunction("gradc_call"),
                         {function->getArg(0), builder.getInt64(index), gather(builder.getInt64Ty(), 1, dims),
                          gather(builder.getPtrTy(), 1 + dims, tensors)}));
}

} // namespace

void exportCInterface(mlir::ModuleOp graph, Module &code) {
  for (auto [index, entry] : enumerate(signaturesOf(graph)))
    defineEntry(code, "gradc_" + entry.name, index, range_size(graph.getOps<DimOp>()),
                entry.inputs.size() + entry.outputs.size());
  std::string prefix = symbolPrefix(graph);
  for (Function &function : code) {
    if (function.isDeclaration() || function.hasLocalLinkage())
      continue;
    std::string name = prefix + function.getName().drop_front(strlen("gradc")).str();
    GlobalValue *other = code.getNamedValue(name);
    if (other && other->isDeclaration())
      throw UserError(errorMessage(graph.getLoc(), "the model's function " + name +
                                                       " would hide the C library's; give the graph another \"name\""));
    if (other && other != &function)
      other->setName(name + ".own");
    function.setName(name);
  }
}

} // namespace gradc
