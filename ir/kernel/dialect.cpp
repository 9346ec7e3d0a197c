#include "ir/kernel/dialect.h"

#include "mlir/IR/DialectImplementation.h"

using namespace mlir;

namespace gradc {

static FailureOr<SmallVector<int64_t>> parseIntegers(AsmParser &parser) {
  SmallVector<int64_t> values;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                     [&] { return parser.parseInteger(values.emplace_back()); }))
    return failure();
  return values;
}

static void printIntegers(AsmPrinter &printer, Dims values) {
  printer << '[';
  llvm::interleaveComma(values, printer);
  printer << ']';
}

} // namespace gradc

#include "ir/kernel/dialect.cpp.inc"
#include "ir/kernel/enums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "ir/kernel/attributes.cpp.inc"
#define GET_OP_CLASSES
#include "ir/kernel/ops.cpp.inc"

namespace gradc {

void KernelDialect::initialize() {
  addOperations<KernelOp>();
  // NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): in MLIR's own registration
  addAttributes<
#define GET_ATTRDEF_LIST
#include "ir/kernel/attributes.cpp.inc"
      >();
}

int64_t tasksOf(Operation *op) {
  if (isParallelLoop(op))
    return cast<LoopOp>(op).getCount();
  auto kernel = dyn_cast<KernelOp>(op);
  if (!kernel || !kernel.getSchedule())
    return 0;
  return TypeSwitch<Attribute, int64_t>(kernel.getScheduleAttr())
      .Case<GemmScheduleAttr, LoopScheduleAttr>([](auto schedule) { return schedule.getTasks(); })
      .Case<GpuGemmScheduleAttr, GpuTransposeScheduleAttr, GpuLoopScheduleAttr>(
          [](auto schedule) { return schedule.getBlocks(); });
}

std::vector<Operation *> kernelsOf(EntryOp entry) {
  std::vector<Operation *> kernels;
  entry.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!isa<KernelOp>(op) && (!isParallelLoop(op) || op->getRegion(0).getOps<KernelOp>().empty()))
      return WalkResult::advance();
    kernels.push_back(op);
    return WalkResult::skip();
  });
  return kernels;
}

void numberKernels(EntryOp entry) {
  for (auto [number, kernel] : llvm::enumerate(kernelsOf(entry)))
    attach<NumberAttr>(kernel, number);
}

} // namespace gradc
