// What a fuzzer program can aim at.
#pragma once

#include <map>
#include <string>

namespace gradc::fuzz {

struct Reader {
  const char *extension;
  /// A crash, or an exception other than a refusal of the file, is a finding.
  void (*read)(const std::string &path);
  /// Text is also mutated a word at a time.
  bool isText = false;
};

/// By name. Each program has its own.
const std::map<std::string, Reader> &readers();

} // namespace gradc::fuzz
