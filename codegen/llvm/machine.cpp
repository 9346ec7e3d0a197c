#include "codegen/llvm/machine.h"

#include "codegen/llvm/backend.h"
#include "codegen/llvm/translate.h"
#include "runtime/formats/file.h"

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Transforms/IPO/Internalize.h"

using namespace llvm;

extern "C" const char gradc_cpu_x86_64[], gradc_cpu_x86_64_end[], gradc_cpu_aarch64[], gradc_cpu_aarch64_end[];
extern "C" const char gradc_cuda_x86_64[], gradc_cuda_x86_64_end[], gradc_cuda_aarch64[], gradc_cuda_aarch64_end[];
extern "C" const char gradc_cpu_thumb[], gradc_cpu_thumb_end[], gradc_cpu_wasm32[], gradc_cpu_wasm32_end[];

namespace gradc::machine {
namespace {

std::string_view bitcodeOfCore(const Triple &triple, bool gpu) {
  using Bytes = std::string_view;
  if (triple.isThumb())
    return {gradc_cpu_thumb, gradc_cpu_thumb_end};
  if (triple.isWasm())
    return {gradc_cpu_wasm32, gradc_cpu_wasm32_end};
  if (triple.isX86())
    return gpu ? Bytes(gradc_cuda_x86_64, gradc_cuda_x86_64_end) : Bytes(gradc_cpu_x86_64, gradc_cpu_x86_64_end);
  return gpu ? Bytes(gradc_cuda_aarch64, gradc_cuda_aarch64_end) : Bytes(gradc_cpu_aarch64, gradc_cpu_aarch64_end);
}

/// A freestanding core takes the model's processor, and so its way of passing floats. It also forgets the sizes of
/// enums and wide characters, which would have to match the firmware's, though it shares none.
void retarget(Module &core, const TargetModel &target) {
  core.eraseNamedMetadata(core.getModuleFlagsMetadata());
  for (Function &function : core) {
    function.removeFnAttr("use-soft-float");
    function.addFnAttr("target-cpu", target.cpu);
    function.addFnAttr("target-features", target.features);
  }
}

/// `file` writes to the finished object at `path`.
void fillSections(const std::string &path, raw_fd_ostream &file, const DeferredWeights &weights) {
  formats::Bytes bytes = formats::mapFile(path);
  std::unique_ptr<object::ObjectFile> elf = cantFail(object::ObjectFile::createObjectFile({bytes.text(), path}));
  StringMap<uint64_t> offsets;
  for (object::ELFSectionRef section : elf->sections())
    offsets[cantFail(section.getName())] = section.getOffset();
  for (auto [number, mapped] : enumerate(weights)) {
    file.seek(offsets.at(deferredSection(number)));
    formats::streamMapped(mapped, [&](StringRef chunk) { file << chunk; });
  }
}

} // namespace

Code::Code(std::vector<Build> builds, const GpuCode *gpuCode, StringRef weightsFile, bool isForObject)
    : machine(createMachine(builds[0].target)) {
  for (Build &build : builds) {
    if (builds.size() > 1)
      build.suffix = "." + build.target.cpu;
    linkKernels(build);
  }
  if (gpuCode)
    describe(*code, *gpuCode);
  footprint = describe(*code, builds, gpuCode ? "sm_" + std::to_string(gpuCode->gpu.architecture) : "", weightsFile,
                       isForObject && !builds[0].target.freestanding ? &deferred : nullptr);
  if (builds[0].target.pointerBytes == 4 && footprint.bytes > INT32_MAX)
    throw UserError(errorMessage(builds[0].planned.getLoc(), "the model needs " + Twine(footprint.bytes) +
                                                                 " bytes, too many for addresses of 32 bits"));
  linkCore(builds[0].target, gpuCode);
  internalizeModule(*code, [](const GlobalValue &value) {
    StringRef name = value.getName();
    return isa<Function>(value) && name.starts_with("gradc_") && !name.starts_with(parallelFunction) &&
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

void Code::keepOnlyRunnerFunctions() {
  // An executable keeps only its global symbols, and profilers should see the kernels' names.
  for (Function &function : *code)
    if (function.getName().starts_with("kernel")) {
      function.setLinkage(GlobalValue::ExternalLinkage);
      function.setDSOLocal(true);
    }
  for (StringRef name :
       {"init", "init_shared", "create_shared", "load", "save", "save_all", "tensor_type", "state_type"})
    if (Function *function = code->getFunction(("gradc_" + name).str()))
      function->setLinkage(GlobalValue::InternalLinkage);
}

void Code::linkCore(const TargetModel &target, bool gpu) {
  std::string_view bitcode = bitcodeOfCore(machine->getTargetTriple(), gpu);
  std::unique_ptr<Module> core = cantFail(parseBitcodeFile(MemoryBufferRef(bitcode, "core"), context));
  if (target.freestanding)
    retarget(*core, target);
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

std::string Code::assembly() { return generate(*code, *machine, CodeGenFileType::AssemblyFile); }

void Code::writeObject(const std::string &path) {
  std::error_code error;
  raw_fd_ostream file(path, error);
  if (!error && deferred.empty()) {
    file << generate(*code, *machine, CodeGenFileType::ObjectFile);
  } else if (!error) {
    generate(*code, *machine, CodeGenFileType::ObjectFile, file);
    file.flush();
    if (!file.has_error())
      fillSections(path, file, deferred);
  }
  if (!error) {
    file.close();
    error = file.error();
    file.clear_error();
  }
  if (error)
    throw UserError("gradc: error: cannot write " + path + ": " + error.message());
}

} // namespace gradc::machine
