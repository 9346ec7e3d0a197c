#include "runtime/formats/archive.h"

#include "runtime/formats/error.h"
#include "runtime/formats/npz.h"
#include "runtime/formats/safetensors.h"

#include <set>

namespace gradc::formats {

std::vector<std::string> Archive::names() const {
  std::vector<std::string> result;
  result.reserve(members.size());
  for (const auto &member : members)
    result.push_back(member.first);
  return result;
}

Array Archive::read(const std::string &name) const {
  if (!contains(name))
    throw Error(path + ": there is no array '" + name + "'");
  return within(path + ": array '" + name + "'", members.at(name));
}

bool isArchiveName(const std::string &path) { return hasExtension(path, ".npz") || hasExtension(path, ".safetensors"); }

Archive openArchive(const std::string &path) {
  Archive archive =
      within(path, [&] { return (hasExtension(path, ".npz") ? parseNpz : parseSafetensors)(mapFile(path)); });
  archive.path = path;
  return archive;
}

std::optional<Archive> archiveAt(const std::string &path) {
  try {
    return openArchive(path);
  } catch (const Error &) {
    return std::nullopt;
  }
}

void writeArchive(AtomicFile &file, const std::vector<NamedArray> &arrays, const Metadata &metadata) {
  std::set<std::string> names;
  for (const NamedArray &named : arrays)
    if (!names.insert(named.name).second)
      throw Error("two arrays are named '" + named.name + "'");
  (hasExtension(file.name(), ".npz") ? writeNpz : writeSafetensors)(file, arrays, metadata);
}

void writeArchive(const std::string &path, const std::vector<NamedArray> &arrays, const Metadata &metadata) {
  within(path, [&] {
    AtomicFile file(path);
    writeArchive(file, arrays, metadata);
    file.commit();
  });
}

} // namespace gradc::formats
