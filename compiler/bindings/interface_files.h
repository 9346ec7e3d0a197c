// The source files that go beside a library: its C header, and wrappers for other languages.
#pragma once

#include "compiler/bindings/c_header.h"
#include "compiler/driver/files.h"

#include <deque>

namespace gradc {

enum class Language { c, cpp, fortran, javaScript };

class InterfaceFiles {
public:
  /// Refuses to replace a file that gradc did not write.
  InterfaceFiles(formats::FileGuard &guard, mlir::ModuleOp graph, llvm::StringRef library,
                 llvm::ArrayRef<Language> wrappers);
  void write(const Interface &model, const HeaderFacts &facts);

private:
  std::vector<Language> languages;
  std::deque<OutputFile> files;
};

// Each wrapper checks its arrays against what `gradc_tensor_type` and `gradc_state_type` tell.
std::string cppText(const Interface &model, const HeaderFacts &facts);
std::string fortranText(const Interface &model, const HeaderFacts &facts);
std::string javaScriptText(const Interface &model, const HeaderFacts &facts);

} // namespace gradc
