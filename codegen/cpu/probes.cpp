#include "codegen/cpu/probes.h"

#include "ir/analysis/kernel_facts.h"

#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;

namespace gradc::cpu {

// The branch is in a function for LLVM to inline, since MLIR takes quadratic time to lower many in one block.
Probes::Probes(Emission &emission) : emission(emission), b(emission.b) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(emission.host.module->getBody());
  auto probing = LLVM::GlobalOp::create(b, b.getI64Type(), /*isConstant=*/false, LLVM::Linkage::External,
                                        "gradc_probing", Attribute());
  probing.setDsoLocal(true);
  auto probe = emission.host.add(b.getLoc(), "gradc_probe", b.pointerType());
  probe.setPassthroughAttr(b.getStrArrayAttr({"cold"}));

  maybeProbe = emission.host.add(b.getLoc(), "maybeProbe", b.pointerType());
  maybeProbe.setLinkage(LLVM::Linkage::Internal);
  maybeProbe.setAlwaysInline(true);
  b.setInsertionPointToStart(maybeProbe.addEntryBlock(b));
  b.when(
      b.equals(b.load(LLVM::AddressOfOp::create(b, probing), b.getI64Type()), 0), [] {},
      [&] { LLVM::CallOp::create(b, probe, maybeProbe.getArguments()); });
  LLVM::ReturnOp::create(b, ValueRange());
}

std::string Probes::factsOf(Operation *kernel, StringRef function, bool nests) {
  KernelFacts known(kernel);
  known.function = function;
  llvm::json::Object json = known.toJson();
  if (nests) {
    llvm::json::Array within;
    kernel->walk([&](KernelOp inner) {
      KernelFacts part(inner);
      within.push_back(llvm::json::Array{part.runs * part.flops, part.runs * part.bytes, tasksOf(inner)});
    });
    json["within"] = std::move(within);
  }
  return llvm::to_string(llvm::json::Value(std::move(json))) + '\0';
}

void Probes::announce(StringRef facts) {
  LLVM::GlobalOp text = emission.host.addBytes(b.getLoc(), "facts", facts, /*alignment=*/1);
  LLVM::CallOp::create(b, maybeProbe, ValueRange{LLVM::AddressOfOp::create(b, text)});
}

} // namespace gradc::cpu
