// Help with a misspelt word.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <string>

namespace gradc {

/// "; did you mean 'x'?" for the nearest of `candidates`. If none is near it lists them, or is empty if they are many.
std::string suggestion(llvm::StringRef word, llvm::ArrayRef<std::string> candidates);

} // namespace gradc
