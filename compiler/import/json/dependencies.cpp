#include "compiler/import/json/dependencies.h"

#include "llvm/ADT/StringExtras.h"

#include <filesystem>

namespace gradc {
namespace {

thread_local Dependencies *current = nullptr;

/// Make would take `;` for the start of a command, and its readers agree on no escape for that and the like. Such a
/// path becomes that of no file, so that the target is always built.
std::string spelled(llvm::StringRef path) {
  std::string text;
  for (char c : path) {
    if (c == ' ' || c == '#')
      text += {'\\', c};
    else if (llvm::isAlnum(c) || !llvm::isASCII(c) || llvm::StringRef("/._-+,@~").contains(c))
      text += c;
    else
      text += "@" + llvm::toHex(c);
  }
  return text;
}

} // namespace

Dependencies::Dependencies(const std::string &graph) : graph(graph), outer(current, this) { add(graph); }

void Dependencies::add(const std::string &path) {
  if (current && !path.empty())
    current->paths.insert(std::filesystem::absolute(path));
}

std::string Dependencies::rule(const std::string &target) const {
  std::string text = spelled(target) + ":", absent;
  for (const std::string &path : paths) {
    text += " \\\n  " + spelled(path);
    // An empty rule lets Make go on when the file is gone.
    absent += spelled(path) + ":\n";
  }
  return text + "\n" + absent;
}

formats::FileKind Dependencies::ruleKind() {
  return {"is no list of dependencies", [](const std::string &, llvm::StringRef contents) {
            return contents.split('\n').first.ends_with(": \\") && contents.ends_with(":\n");
          }};
}

formats::FileGuard Dependencies::guard() const {
  formats::FileGuard guard;
  guard.reads("the graph itself", graph);
  for (const std::string &path : paths)
    guard.reads("the graph's weights", path);
  return guard;
}

} // namespace gradc
