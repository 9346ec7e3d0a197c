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

Code::Code(std::vector<Build> builds, const GpuCode *gpuCode, StringRef weightsFile)
    : machine(createMachine(builds[0].target)) {
  for (Build &build : builds) {
    if (builds.size() > 1)
      build.suffix = "." + build.target.cpu;
    linkKernels(build);
  }
  if (gpuCode)
    describe(*code, *gpuCode);
  footprint = describe(*code, builds, gpuCode ? "sm_" + std::to_string(gpuCode->gpu.architecture) : "", weightsFile);
  linkCore(gpuCode);
  internalizeModule(*code, [](const GlobalValue &value) {
    StringRef name = value.getName();
    return isa<Function>(value) && name.starts_with("gradc_") && name != parallelFunction &&
           name != cuda::launchFunction;
  });
}

void Code::linkKernels(const Build &build) {
  std::unique_ptr<Module> kernels = translate(*build.loops->module, context);
  if (!kernels)
    throw std::logic_error("the loops do not lower to LLVM");
  kernels->setTargetTriple(machine->getTargetTriple());
  kernels->setDataLayout(machine->createDataLayout());
  for (Function &function : *kernels) {
    if (function.isDeclaration())
      continue;
    function.setName(function.getName().str() + build.suffix);
    function.setDoesNotThrow();
    function.addFnAttr("target-cpu", build.target.cpu);
    function.addFnAttr("target-features", build.target.features);
    if (build.target.hasAvx512)
      function.addFnAttr("prefer-vector-width", "512");
  }
  // Equal tables of different processors' code may then be merged.
  for (GlobalVariable &table : kernels->globals())
    if (table.isConstant())
      table.setUnnamedAddr(GlobalValue::UnnamedAddr::Global);
  if (!code)
    code = std::move(kernels);
  else if (Linker::linkModules(*code, std::move(kernels)))
    throw std::logic_error("the processors' kernels do not link");
}

void Code::keepOnlyShellFunctions() {
  for (StringRef name : {"init", "init_shared", "create_shared", "load", "save", "save_all"})
    if (Function *function = code->getFunction(("gradc_" + name).str()))
      function->setLinkage(GlobalValue::InternalLinkage);
}

void Code::linkCore(bool gpu) {
  const std::string_view cores[2][2] = {
      {{gradc_cpu_aarch64, gradc_cpu_aarch64_end}, {gradc_cpu_x86_64, gradc_cpu_x86_64_end}},
      {{gradc_cuda_aarch64, gradc_cuda_aarch64_end}, {gradc_cuda_x86_64, gradc_cuda_x86_64_end}}};
  std::string_view bitcode = cores[gpu][machine->getTargetTriple().isX86()];
  std::unique_ptr<Module> core = cantFail(parseBitcodeFile(MemoryBufferRef(bitcode, "core"), context));
  coreAttributes = core->getFunction("gradc_call")->getAttributes();
  core->setTargetTriple(code->getTargetTriple());
  if (Linker::linkModules(*code, std::move(core)))
    throw std::logic_error("the runtime core does not link");
}

void Code::optimize() {
  // What was added around the core runs before it has looked at the processor, and so must run on any, as it does.
  for (Function &function : *code)
    for (StringRef kind : {"target-cpu", "target-features"})
      if (!function.isDeclaration() && !function.hasFnAttribute(kind))
        function.addFnAttr(kind, coreAttributes.getFnAttr(kind).getValueAsString());
  tidy(*code, *machine);
}

std::string Code::llvmText() const {
  std::string text;
  raw_string_ostream(text) << *code;
  return text;
}

std::string Code::emit(CodeGenFileType type) { return generate(*code, *machine, type); }

} // namespace gradc::machine
