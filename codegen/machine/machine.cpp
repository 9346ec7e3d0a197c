#include "codegen/machine/machine.h"

#include "codegen/machine/llvm.h"
#include "codegen/machine/translate.h"

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Transforms/IPO/Internalize.h"

using namespace llvm;

extern "C" const char gradc_cpu_x86_64[], gradc_cpu_x86_64_end[], gradc_cpu_aarch64[], gradc_cpu_aarch64_end[];
extern "C" const char gradc_cuda_x86_64[], gradc_cuda_x86_64_end[], gradc_cuda_aarch64[], gradc_cuda_aarch64_end[];

namespace gradc::machine {

Code::Code(mlir::ModuleOp planned, const Loops &loops, const Target &target, const GpuCode *gpuCode)
    : machine(createMachine(target)), code(translate(*loops.module, context)) {
  if (!code)
    throw std::logic_error("the loops do not lower to LLVM");
  code->setTargetTriple(machine->getTargetTriple());
  code->setDataLayout(machine->createDataLayout());
  for (Function &function : *code) {
    if (function.isDeclaration())
      continue;
    function.setDoesNotThrow();
    function.addFnAttr("target-cpu", target.cpu);
    function.addFnAttr("target-features", target.features);
    if (target.hasAvx512)
      function.addFnAttr("prefer-vector-width", "512");
  }
  if (gpuCode)
    describe(*code, *gpuCode);
  describe(*code, planned, loops, gpuCode ? Target{.cpu = "sm_" + std::to_string(gpuCode->gpu.architecture)} : target);
  linkCore(gpuCode);
  internalizeModule(*code, [](const GlobalValue &value) {
    StringRef name = value.getName();
    return isa<Function>(value) && name.starts_with("gradc_") && name != parallelFunction &&
           name != cuda::launchFunction;
  });
}

void Code::linkCore(bool gpu) {
  const std::string_view cores[2][2] = {
      {{gradc_cpu_aarch64, gradc_cpu_aarch64_end}, {gradc_cpu_x86_64, gradc_cpu_x86_64_end}},
      {{gradc_cuda_aarch64, gradc_cuda_aarch64_end}, {gradc_cuda_x86_64, gradc_cuda_x86_64_end}}};
  std::string_view bitcode = cores[gpu][machine->getTargetTriple().isX86()];
  std::unique_ptr<Module> core = cantFail(parseBitcodeFile(MemoryBufferRef(bitcode, "core"), context));
  core->setTargetTriple(code->getTargetTriple());
  if (Linker::linkModules(*code, std::move(core)))
    throw std::logic_error("the runtime core does not link");
}

void Code::optimize() { tidy(*code, *machine); }

std::string Code::llvmText() const {
  std::string text;
  raw_string_ostream(text) << *code;
  return text;
}

std::string Code::emit(CodeGenFileType type) { return generate(*code, *machine, type); }

} // namespace gradc::machine
