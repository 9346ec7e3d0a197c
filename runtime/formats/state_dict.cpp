#include "runtime/formats/state_dict.h"

#include "runtime/formats/error.h"

#include <algorithm>
#include <cstring>

namespace gradc::formats {

static void checkCopy(const Archive &archive, const std::string &name, const std::string &copy) {
  Array one = archive.read(name), other = archive.read(copy);
  if (one.element != other.element || one.shape != other.shape ||
      std::memcmp(one.data.get(), other.data.get(), one.bytes()) != 0)
    throw Error(archive.path + ": '" + name + "' and '" + copy + "' are tied in the model, but differ in the file");
}

Archive StateKeys::byState(Archive archive) const {
  for (const auto &[key, state] : states) {
    if (key == state || !archive.contains(key))
      continue;
    if (archive.contains(state))
      checkCopy(archive, state, key);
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
