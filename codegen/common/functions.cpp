#include "codegen/common/functions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace gradc {

Functions::Functions(Location location) : module(ModuleOp::create(location)) {
  location.getContext()
      ->loadDialect<arith::ArithDialect, LLVM::LLVMDialect, math::MathDialect, scf::SCFDialect,
                    vector::VectorDialect>();
}

LLVM::LLVMFuncOp Functions::add(Location location, const Twine &name, TypeRange parameters) {
  OpBuilder end = OpBuilder::atBlockEnd(module->getBody());
  auto type = LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(end.getContext()), llvm::to_vector(parameters));
  return LLVM::LLVMFuncOp::create(end, location, name.str(), type);
}

LLVM::LLVMFuncOp Functions::addKernel(Location location, TypeRange parameters) {
  std::string name = "kernel" + std::to_string(kernels++);
  if (auto node = location->findInstanceOf<NameLoc>())
    name += "_" + node.getName().getValue().take_front(48).str();
  std::ranges::replace_if(name, std::not_fn(llvm::isAlnum), '_');
  return add(location, name, parameters);
}

LLVM::GlobalOp Functions::addBytes(Location location, const Twine &prefix, StringRef bytes, int alignment) {
  OpBuilder start = OpBuilder::atBlockBegin(module->getBody());
  return LLVM::GlobalOp::create(start, location, LLVM::LLVMArrayType::get(start.getI8Type(), bytes.size()),
                                /*isConstant=*/true, LLVM::Linkage::Private, (prefix + Twine(constants++)).str(),
                                start.getStringAttr(bytes), alignment);
}

LLVM::LLVMFuncOp Functions::share(LLVM::LLVMFuncOp kernel) {
  llvm::hash_code hash{};
  kernel.getBody().walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op->getNumRegions() == 0 && isOpTriviallyDead(op))
      op->erase();
    else
      hash = llvm::hash_combine(hash, op->getName(), op->hashProperties());
  });
  for (LLVM::LLVMFuncOp twin : byHash[hash]) {
    if (OperationEquivalence::isRegionEquivalentTo(&twin.getBody(), &kernel.getBody(),
                                                   OperationEquivalence::IgnoreLocations)) {
      kernel.erase();
      return twin;
    }
  }
  return byHash[hash].emplace_back(kernel);
}

} // namespace gradc
