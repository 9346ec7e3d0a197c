// How LLVM is run, for processors and GPUs alike.
#pragma once

#include "codegen/target/target_model.h"

#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace gradc::machine {

std::unique_ptr<llvm::TargetMachine> createMachine(const TargetModel &target);
void tidy(llvm::Module &code, llvm::TargetMachine &machine);
/// An object file, or assembly.
void generate(llvm::Module &code, llvm::TargetMachine &machine, llvm::CodeGenFileType type,
              llvm::raw_pwrite_stream &out);
std::string generate(llvm::Module &code, llvm::TargetMachine &machine, llvm::CodeGenFileType type);

} // namespace gradc::machine
