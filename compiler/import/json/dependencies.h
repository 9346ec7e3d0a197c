// The files that a graph is read from, for build systems and for the guard of outputs.
#pragma once

#include "runtime/formats/guard.h"

#include "llvm/Support/SaveAndRestore.h"

#include <set>
#include <string>

namespace gradc {

/// While one lives, it gathers the files that this thread's front ends read.
class Dependencies {
public:
  explicit Dependencies(const std::string &graph);
  static void add(const std::string &path);

  /// As `cc -MD` writes it.
  std::string rule(const std::string &target) const;
  /// What `rule` gives.
  static formats::FileKind ruleKind();
  /// It keeps outputs away from the files that have been read.
  formats::FileGuard guard() const;

private:
  std::string graph;
  std::set<std::string> paths;
  llvm::SaveAndRestore<Dependencies *> outer;
};

} // namespace gradc
