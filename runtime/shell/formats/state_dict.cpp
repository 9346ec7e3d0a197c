#include "runtime/shell/formats/state_dict.h"

#include "runtime/shell/formats/error.h"

#include <algorithm>
#include <cstring>

namespace gradc::formats {

static bool isCopy(const Array &one, const Array &other) {
  return one.element == other.element && one.shape == other.shape &&
         std::memcmp(one.data.get(), other.data.get(), one.bytes()) == 0;
}

Archive StateKeys::byState(Archive archive) const {
  for (const auto &[key, state] : states) {
    if (key == state || !archive.contains(key))
      continue;
    if (archive.contains(state) && !isCopy(archive.read(key), archive.read(state)))
      throw Error(archive.path + ": '" + state + "' and '" + key + "' are tied in the model, but differ in the file");
    archive.members.emplace(state, archive.members.at(key));
    archive.members.erase(key);
  }
  return archive;
}

bool StateKeys::isOptional(const std::string &state, abi::Role role) const {
  return role == abi::Role::buffer && !states.empty() &&
         std::ranges::none_of(states, [&](const auto &each) { return each.second == state; });
}

} // namespace gradc::formats
