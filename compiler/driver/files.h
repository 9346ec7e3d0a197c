// Writing results, and running other programs.
#pragma once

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
  /// Writes the contents of the file at `source`, and then `suffix`.
  void copy(const std::string &source, llvm::StringRef suffix = {});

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

/// Throws UserError for an `error`. `action` completes "cannot".
void checkSystem(std::error_code error, const llvm::Twine &action);

} // namespace gradc
