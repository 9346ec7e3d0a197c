// Linking, and writing the results.
#pragma once

#include "codegen/target.h"
#include "runtime/shell/formats/file.h"

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringRef.h"

#include <optional>

namespace gradc {

/// A file that appears whole or not at all. Failures throw UserError.
class OutputFile {
public:
  explicit OutputFile(std::string path, bool executable = false);
  void write(llvm::StringRef contents);

private:
  void attempt(llvm::function_ref<void()> action);

  std::string path;
  std::optional<formats::AtomicFile> file;
};

/// Refuses a target that this machine's `cc` cannot link for.
void checkLinkable(const Target &target);

// Each of these takes the bytes of a model's object file, and returns those of the result.
std::string linkExecutable(llvm::StringRef object);
std::string linkSharedLibrary(llvm::StringRef object);
std::string archive(llvm::StringRef memberName, llvm::StringRef object);

} // namespace gradc
