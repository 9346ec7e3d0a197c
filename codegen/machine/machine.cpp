#include "codegen/machine/machine.h"

#include "codegen/machine/descriptor.h"
#include "codegen/machine/llvm.h"
#include "codegen/machine/translate.h"

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Transforms/IPO/Internalize.h"

using namespace llvm;

extern "C" const char gradc_core_x86_64[], gradc_core_x86_64_end[], gradc_core_aarch64[], gradc_core_aarch64_end[];

namespace gradc::machine {

Code::Code(mlir::ModuleOp planned, const cpu::Loops &loops, const Target &target)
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
  describe(*code, planned, loops, target);
  linkCore();
  internalizeModule(*code, [](const GlobalValue &value) {
    return isa<Function>(value) && value.getName().starts_with("gradc_") && value.getName() != cpu::parallelFunction;
  });
}

void Code::linkCore() {
  bool x86 = machine->getTargetTriple().isX86();
  std::string_view bitcode(x86 ? gradc_core_x86_64 : gradc_core_aarch64,
                           x86 ? gradc_core_x86_64_end : gradc_core_aarch64_end);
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
