#include "compiler/import/json/node_order.h"

#include "llvm/ADT/StringExtras.h"

using llvm::StringRef;

namespace gradc {

static void collectTexts(const Field &field, std::vector<StringRef> &texts) {
  if (field.isText())
    texts.push_back(field.text());
  if (field.isList())
    for (const Field &item : field.items())
      collectTexts(item, texts);
  if (field.isObject())
    for (const auto &[key, member] : field.members())
      collectTexts(member, texts);
}

/// The strings anywhere under `keys`. A node that is yet to be read may be malformed.
static std::vector<StringRef> textsOf(const Field &node, llvm::ArrayRef<StringRef> keys) {
  std::vector<StringRef> texts;
  for (StringRef key : keys)
    if (node.isObject())
      collectTexts(node[key], texts);
  return texts;
}

NodeOrder::NodeOrder(llvm::ArrayRef<Field> nodes) : nodes(nodes) {
  for (auto [place, node] : llvm::enumerate(nodes))
    for (StringRef name : textsOf(node, {"name"}))
      places.try_emplace(name, place);
}

std::vector<StringRef> NodeOrder::namesReadBy(size_t place) const {
  std::vector<StringRef> names = textsOf(nodes[place], {"args", "kwargs"});
  llvm::erase_if(names, [&](StringRef name) { return !places.contains(name); });
  return names;
}

std::vector<StringRef> NodeOrder::cycleThrough(size_t place, StringRef first) const {
  llvm::StringMap<StringRef> readers{{first, ""}};
  std::vector<StringRef> queue{first}, cycle;
  for (size_t next = 0; next < queue.size(); ++next) {
    StringRef name = queue[next];
    if (places.at(name) == place) {
      for (; name != first; name = readers[name])
        cycle.push_back(name);
      cycle.push_back(first);
      break;
    }
    for (StringRef read : namesReadBy(places.at(name)))
      if (readers.try_emplace(read, name).second)
        queue.push_back(read);
  }
  std::ranges::reverse(cycle);
  return cycle;
}

void NodeOrder::explain(size_t place, StringRef error) const {
  for (StringRef name : textsOf(nodes[place], {"name"}))
    if (places.at(name) < place && error.contains("is defined twice"))
      fail("the name '{0}' is defined twice, by {1} and by {2}", name, nodes[places.at(name)].label,
           nodes[place].label);
  constexpr size_t mostToShow = 8;
  for (StringRef name : namesReadBy(place)) {
    if (places.at(name) < place || !error.contains(("there is no value '" + name + "'").str()))
      continue;
    std::vector<StringRef> cycle = cycleThrough(place, name);
    if (cycle.empty())
      fail("'{0}' is used before its node, {1}; each node must come after those that it reads", name,
           nodes[places.at(name)].label);
    size_t length = cycle.size();
    if (length > mostToShow)
      *std::prev(cycle.erase(cycle.begin() + mostToShow - 1, cycle.end() - 1)) = "...";
    fail("it is in a cycle of {0} node{1}: it reads '{2}'; to carry a value to the next call, use a buffer and "
         "'updates'",
         length, length == 1 ? "" : "s", llvm::join(cycle, "', which reads '"));
  }
}

} // namespace gradc
