#include "ir/builder/spelling.h"

#include "llvm/ADT/StringExtras.h"

namespace gradc {

std::string suggestion(llvm::StringRef word, llvm::ArrayRef<std::string> candidates) {
  constexpr size_t mostToList = 12;
  if (candidates.empty())
    return "";
  // Where the edits tie, the fewest that only insert and delete tell "hiden" from "hidden" and swapped letters apart.
  auto distance = [&](llvm::StringRef other) {
    return std::pair(word.edit_distance_insensitive(other), word.edit_distance(other, /*AllowReplacements=*/false));
  };
  const std::string &nearest = *std::ranges::min_element(candidates, {}, distance);
  size_t edits = distance(nearest).first, length = std::max(word.size(), nearest.size());
  if (edits < length && edits <= std::max<size_t>(2, length / 3))
    return "; did you mean '" + nearest + "'?";
  return candidates.size() <= mostToList ? "; expected one of '" + llvm::join(candidates, "', '") + "'" : "";
}

} // namespace gradc
