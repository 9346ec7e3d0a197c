// Linking, and writing the results.
#pragma once

#include "codegen/target/target_model.h"
#include "runtime/formats/file.h"
#include "runtime/formats/guard.h"

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/Twine.h"

#include <optional>

namespace gradc {

/// A file that appears whole or not at all. Failures throw UserError.
class OutputFile {
public:
  /// Refuses a file that is in use, with formats::UsageError, or that is not of `kind`. `writer` is for messages.
  OutputFile(formats::FileGuard &guard, const std::string &writer, std::string path, const formats::FileKind &kind,
             bool executable = false);
  void write(llvm::StringRef contents);
  void write(llvm::function_ref<void(formats::AtomicFile &)> fill);

private:
  void attempt(llvm::function_ref<void()> action);

  std::string path;
  std::optional<formats::AtomicFile> file;
};

/// Whatever `gradc compile` writes as its OUT.
formats::FileKind compiledKind();

/// A folder for another program's files, which goes with the object. Failures throw UserError.
class TemporaryFolder {
public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder &) = delete;
  ~TemporaryFolder();

  std::string path(const llvm::Twine &name) const { return (folder + "/" + name).str(); }
  /// Returns the path.
  std::string write(const llvm::Twine &name, llvm::StringRef contents) const;
  std::string read(const llvm::Twine &name) const;

private:
  llvm::SmallString<128> folder;
};

/// Runs a program, and returns its standard output. Throws UserError if it fails.
std::string outputOf(llvm::ArrayRef<llvm::StringRef> command);

/// Refuses a target that this machine's `cc` cannot link for.
void checkLinkable(const TargetModel &target);

// Each of these takes the bytes of a model's object file, and returns those of the result.
std::string linkExecutable(llvm::StringRef object, bool withMpi);
/// `source` is C that goes into the library too.
std::string linkSharedLibrary(llvm::StringRef object, llvm::StringRef source = {});
std::string linkWebAssembly(llvm::StringRef object);
std::string archive(llvm::StringRef memberName, llvm::StringRef object);

} // namespace gradc
