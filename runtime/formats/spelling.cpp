#include "runtime/formats/spelling.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>
#include <vector>

namespace gradc::formats {

/// The edits that turn one word into the other. A `strict` count heeds case, and only inserts and deletes.
static size_t editDistance(std::string_view from, std::string_view to, bool strict) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (unsigned char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      unsigned char other = to[i - 1];
      size_t replacement = strict ? 2 * (letter != other) : std::tolower(letter) != std::tolower(other);
      diagonal = std::exchange(row[i], std::min({row[i] + 1, row[i - 1] + 1, diagonal + replacement}));
    }
  }
  return row.back();
}

std::string didYouMean(std::string_view word, std::span<const std::string> candidates) {
  if (candidates.empty())
    return "";
  // Where the edits tie, the strict count tells "hiden" from "hidden" and swapped letters apart.
  auto distance = [&](const std::string &to) {
    return std::pair(editDistance(word, to, false), editDistance(word, to, true));
  };
  const std::string &nearest = *std::ranges::min_element(candidates, {}, distance);
  size_t edits = distance(nearest).first, length = std::max(word.size(), nearest.size());
  return edits < length && edits <= std::max<size_t>(2, length / 3) ? "; did you mean '" + nearest + "'?" : "";
}

} // namespace gradc::formats
