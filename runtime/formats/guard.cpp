#include "runtime/formats/guard.h"

#include "runtime/formats/error.h"
#include "runtime/formats/file.h"

#include <sys/stat.h>

namespace gradc::formats {

FileKind FileKind::startingWith(std::string start, std::string otherwise) {
  return {std::move(otherwise), [start = std::move(start)](const std::string &, std::string_view contents) {
            return contents.starts_with(start);
          }};
}

FileGuard::Identity FileGuard::identityOf(const std::string &path) {
  struct stat status{};
  if (stat(path.c_str(), &status) == 0)
    return {status.st_dev, status.st_ino, ""};
  std::string target = followLinks(path), folder = folderOf(target);
  if (stat((folder + ".").c_str(), &status) == 0)
    return {status.st_dev, status.st_ino, target.substr(folder.size())};
  return {0, 0, target};
}

void FileGuard::reads(const std::string &what, const std::string &path) { uses.emplace(identityOf(path), what); }

void FileGuard::writes(const std::string &writer, const std::string &path) {
  if (auto [use, added] = uses.emplace(identityOf(path), "a file of " + writer); !added)
    throw UsageError(writer + " names " + use->second + ", and would overwrite " + path + "; choose another name");
}

bool isSameFile(const std::string &one, const std::string &other) {
  return FileGuard::identityOf(one) == FileGuard::identityOf(other);
}

void checkReplaceable(const std::string &writer, const std::string &path, const FileKind &kind) {
  struct stat status{};
  if (stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0 &&
      !kind.matches(path, mapFile(path).text()))
    throw Error(writer + " would replace this file, which " + kind.otherwise + "; choose another name, or remove it");
}

} // namespace gradc::formats
