// Files of named arrays: .npz by that extension, and safetensors under any other name.
#pragma once

#include "runtime/formats/array.h"

#include <functional>
#include <map>
#include <optional>

namespace gradc::formats {

class AtomicFile;

using Metadata = std::map<std::string, std::string>;

/// Members are read on demand, so one that nobody wants costs nothing and may be of any type.
struct Archive {
  std::string path;
  std::map<std::string, std::function<Array()>> members;
  Metadata metadata;

  bool contains(const std::string &name) const { return members.contains(name); }
  std::vector<std::string> names() const;
  Array read(const std::string &name) const;
};

/// Whether `path` ends in .npz or .safetensors.
bool isArchiveName(const std::string &path);

Archive openArchive(const std::string &path);
/// The same, but nothing if `path` holds no sound archive.
std::optional<Archive> archiveAt(const std::string &path);

/// Writes atomically. A .npz file has the metadata as its comment, and takes bfloat16, which NumPy lacks, as float32.
void writeArchive(const std::string &path, const std::vector<NamedArray> &arrays, const Metadata &metadata = {});
/// The same, but the commit and the file's name in errors are left to the caller.
void writeArchive(AtomicFile &file, const std::vector<NamedArray> &arrays, const Metadata &metadata);

} // namespace gradc::formats
