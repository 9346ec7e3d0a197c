// From a model's object file to an executable or a library. All goes through files, since weights may be large.
#pragma once

#include "codegen/target/target_model.h"
#include "compiler/driver/files.h"

namespace gradc {

/// Refuses a target that this machine's `cc` cannot link for.
void checkLinkable(const TargetModel &target);

/// Each method returns the path of its result, which lasts as long as the Linker. Failures throw UserError.
class Linker {
public:
  /// Where the model's object must be written first.
  std::string object() const { return folder.path("model.o"); }

  std::string executable(bool withMpi) const;
  /// `source` is C that goes into the library too.
  std::string sharedLibrary(llvm::StringRef source = {}) const;
  std::string webAssembly() const;
  std::string archive(llvm::StringRef memberName) const;

private:
  /// `arguments` follow the object.
  std::string link(llvm::StringRef linker, llvm::ArrayRef<std::string> arguments) const;
  std::string linkWithCc(std::vector<std::string> arguments, llvm::StringRef cc = "cc") const;

  TemporaryFolder folder;
};

} // namespace gradc
