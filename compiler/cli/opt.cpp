// `gradc-opt`: runs single stages on graph IR, for their tests.
#include "ir/dialect/dialect.h"
#include "passes/pipeline.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"

using namespace mlir;

namespace gradc {
namespace {

llvm::cl::opt<bool> optimize("optimize", llvm::cl::desc("False is gradc's -O0"),
                             llvm::cl::init(PassOptions().optimize));
llvm::cl::opt<int64_t> vectorBytes("vector-bytes", llvm::cl::desc("The size of the target's vector registers"),
                                   llvm::cl::init(PassOptions().vectorBytes));
llvm::cl::opt<int64_t> vectorRegisters("vector-registers", llvm::cl::desc("How many vector registers the target has"),
                                       llvm::cl::init(PassOptions().vectorRegisters));

class StagePass : public PassWrapper<StagePass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(StagePass)

  explicit StagePass(const Stage &stage) : stage(stage) {}

  StringRef getArgument() const override { return stage.name; }
  StringRef getDescription() const override { return stage.summary; }
  void runOnOperation() override {
    if (failed(stage.run(getOperation(), {optimize, vectorBytes, vectorRegisters})))
      signalPassFailure();
  }

private:
  const Stage &stage;
};

} // namespace
} // namespace gradc

int main(int argc, char **argv) {
  for (const gradc::Stage &stage : gradc::graphStages())
    registerPass([&stage] { return std::make_unique<gradc::StagePass>(stage); });
  DialectRegistry registry;
  registry.insert<gradc::GraphDialect>();
  return asMainReturnCode(MlirOptMain(argc, argv, "Runs stages of gradc on graph IR\n", registry));
}
