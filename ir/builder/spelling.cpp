#include "ir/builder/spelling.h"

#include "runtime/formats/spelling.h"

#include "llvm/ADT/StringExtras.h"

namespace gradc {

std::string suggestion(llvm::StringRef word, llvm::ArrayRef<std::string> candidates) {
  constexpr size_t mostToList = 12;
  std::string nearest = formats::didYouMean(word, candidates);
  if (!nearest.empty() || candidates.empty() || candidates.size() > mostToList)
    return nearest;
  return "; expected one of '" + llvm::join(candidates, "', '") + "'";
}

} // namespace gradc
