// The one guard: it decides whether a command may write a file. No output may be a file that the command reads or
// another of its outputs, and none may replace anything but an empty file or an earlier result of its own kind.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <tuple>

namespace gradc::formats {

/// What an output may replace.
struct FileKind {
  /// What is wrong with any other file. It completes "would replace this file, which".
  std::string otherwise;
  std::function<bool(const std::string &path, std::string_view contents)> matches;

  /// Text files that start with `start`.
  static FileKind startingWith(std::string start, std::string otherwise);
};

class FileGuard {
public:
  /// `what` is for messages, as in "the data". All inputs come before the first output.
  void reads(const std::string &what, const std::string &path);
  /// Raises UsageError if the file is in use, under any name. `writer` is for messages, as in "--out".
  void writes(const std::string &writer, const std::string &path);

private:
  /// A file's device and inode. For one that does not exist yet, those of its folder, and its name there.
  using Identity = std::tuple<uint64_t, uint64_t, std::string>;
  static Identity identityOf(const std::string &path);
  friend bool isSameFile(const std::string &one, const std::string &other);

  std::map<Identity, std::string> uses;
};

/// Whether the paths lead to one file, which need not exist.
bool isSameFile(const std::string &one, const std::string &other);

/// Raises an error, without the file's name, if `path` holds something that is not of `kind`.
void checkReplaceable(const std::string &writer, const std::string &path, const FileKind &kind);

} // namespace gradc::formats
