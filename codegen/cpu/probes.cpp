#include "codegen/cpu/probes.h"

#include "ir/kernel_facts.h"

#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;

namespace gradc::cpu {

Probes::Probes(Emission &emission) : emission(emission) {
  ModuleOp module = *emission.host.module;
  OpBuilder end = OpBuilder::atBlockEnd(module.getBody());
  probing = LLVM::GlobalOp::create(end, module.getLoc(), end.getI64Type(), /*isConstant=*/false,
                                   LLVM::Linkage::External, "gradc_probing", Attribute());
  probing.setDsoLocal(true);
  probe = emission.host.add(module.getLoc(), "gradc_probe", emission.b.pointerType());
  probe.setPassthroughAttr(end.getStrArrayAttr({"cold"}));
}

void Probes::announce(Operation *kernel) {
  LoopBuilder &b = emission.b;
  std::string facts = llvm::to_string(llvm::json::Value(KernelFacts(kernel).toJson())) + '\0';
  OpBuilder before(probing);
  auto text = LLVM::GlobalOp::create(before, b.getLoc(), LLVM::LLVMArrayType::get(b.getI8Type(), facts.size()),
                                     /*isConstant=*/true, LLVM::Linkage::Private, "facts" + std::to_string(announced++),
                                     b.getStringAttr(facts), /*alignment=*/1);
  b.when(
      b.equals(b.load(LLVM::AddressOfOp::create(b, probing), b.getI64Type()), 0), [] {},
      [&] { LLVM::CallOp::create(b, probe, ValueRange{LLVM::AddressOfOp::create(b, text)}); });
}

} // namespace gradc::cpu
