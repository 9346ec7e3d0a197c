#include "codegen/cuda/emit.h"
#include "codegen/llvm/backend.h"
#include "codegen/llvm/translate.h"

#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "llvm/Support/TargetSelect.h"

using namespace llvm;

namespace gradc::cuda {

std::string emitPtx(mlir::ModuleOp module, const Gpu &gpu) {
  for (auto initialize : {LLVMInitializeNVPTXTargetInfo, LLVMInitializeNVPTXTarget, LLVMInitializeNVPTXTargetMC,
                          LLVMInitializeNVPTXAsmPrinter})
    initialize();
  // With no PTX version named, LLVM takes the oldest that knows the architecture, which suits the most drivers.
  std::unique_ptr<TargetMachine> nvptx =
      machine::createMachine({.triple = "nvptx64-nvidia-cuda", .cpu = "sm_" + std::to_string(gpu.architecture)});

  mlir::registerNVVMDialectTranslation(*module.getContext());
  LLVMContext context;
  std::unique_ptr<Module> code = machine::translate(module, context);
  if (!code)
    throw std::logic_error("the GPU kernels do not lower to LLVM");
  code->setTargetTriple(nvptx->getTargetTriple());
  code->setDataLayout(nvptx->createDataLayout());
  machine::tidy(*code, *nvptx);
  return machine::generate(*code, *nvptx, CodeGenFileType::AssemblyFile);
}

} // namespace gradc::cuda
