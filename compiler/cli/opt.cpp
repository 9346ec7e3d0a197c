// `gradc-opt`: runs single passes or stages on graph IR, for their tests.
#include "ir/kernel/dialect.h"
#include "passes/pipeline.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"

using namespace llvm;

namespace gradc {
namespace {

cl::opt<bool> optimize("optimize", cl::desc("False is gradc's -O0"), cl::init(true));
cl::opt<std::string> device("target", cl::desc("cpu or cuda"), cl::init("cpu"));
cl::opt<std::string> triple("triple", cl::desc("As for gradc"), cl::init("x86_64-linux-gnu"));
cl::opt<std::string> cpu("cpu", cl::desc("As for gradc; x86-64-v4 by default, on x86"));
cl::opt<cuda::Precision> precision("precision", cl::desc("As for gradc"),
                                   cl::values(clEnumValN(cuda::Precision::float32, "float32", ""),
                                              clEnumValN(cuda::Precision::tf32, "tf32", ""),
                                              clEnumValN(cuda::Precision::bf16, "bf16", "")));
enum Request : uint8_t { inference, validation, casadi, nanChecks, ranks, explanations };
cl::bits<Request> requests("with", cl::desc("What the optional passes are to do"), cl::CommaSeparated,
                           cl::values(clEnumVal(inference, ""), clEnumVal(validation, ""), clEnumVal(casadi, ""),
                                      clEnumValN(nanChecks, "nan-checks", ""), clEnumVal(ranks, ""),
                                      clEnumVal(explanations, "")));

TargetModel target() {
  if (device == "cuda")
    return TargetModel::forGpu({.precision = precision});
  TargetModel model =
      TargetModel::find(triple, cpu.empty() && triple.starts_with("x86") ? "x86-64-v4" : cpu.getValue());
  model.multipliesInBf16 = model.hasBf16 && precision == cuda::Precision::bf16;
  return model;
}

PassOptions options() {
  return {.target = target(),
          .optimize = optimize,
          .inference = requests.isSet(inference),
          .validates = requests.isSet(validation),
          .casadi = requests.isSet(casadi),
          .checksNan = requests.isSet(nanChecks),
          .distributed = requests.isSet(ranks),
          .explainsFusion = requests.isSet(explanations)};
}

} // namespace
} // namespace gradc

int main(int argc, char **argv) try {
  gradc::registerPasses(gradc::options);
  mlir::DialectRegistry registry;
  registry.insert<gradc::GraphDialect, gradc::KernelDialect>();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Runs passes of gradc on graph IR\n", registry));
} catch (const gradc::UserError &error) {
  errs() << "gradc-opt: error: " << error.what() << '\n';
  return 1;
}
