// Reading and writing whole files. Errors here give the cause, and the caller adds the file's name.
#pragma once

#include "runtime/formats/array.h"

#include <functional>

namespace gradc::formats {

/// Bytes that keep their storage alive.
struct Bytes {
  std::shared_ptr<const std::byte> data;
  size_t size;

  std::string_view text() const { return {reinterpret_cast<const char *>(data.get()), size}; }
  /// Refuses a range that passes the end.
  Bytes slice(size_t offset, size_t length) const;
};

Bytes mapFile(const std::string &path);
/// Maps only that range, and refuses one that passes the end.
Bytes mapFile(const std::string &path, size_t offset, size_t length);
/// Whether `data` lies in what `mapFile` gave.
bool isMapped(const std::shared_ptr<const std::byte> &data);
/// Goes through bytes of a mapped file, and gives each chunk's memory back afterwards. So a large file never counts
/// towards the memory of the process. The bytes can be read again.
void streamMapped(std::string_view mapped, const std::function<void(std::string_view)> &take);

/// Whether `path` ends in `extension`, in either case.
bool hasExtension(std::string_view path, std::string_view extension);

bool exists(const std::string &path);
/// The folder of `path` with its last slash, or nothing.
inline std::string folderOf(const std::string &path) { return path.substr(0, path.rfind('/') + 1); }
/// The file that a symbolic link leads to, which need not exist. Any other path, and a link that leads in a circle,
/// stays as it is.
std::string followLinks(const std::string &path);

/// The one writer: a file that takes its name, whole and on the disk, only when it is committed. It replaces what a
/// symbolic link leads to, and not the link. One that is no program keeps the permissions of the file that it replaces.
class AtomicFile {
public:
  explicit AtomicFile(const std::string &name, bool executable = false);
  AtomicFile(const AtomicFile &) = delete;
  ~AtomicFile();

  void write(const void *data, size_t size);
  /// Takes room on the disk, to find out whether there is any. The file then has that size.
  void reserve(size_t size);
  /// Where the contents are until the commit, for a library that wants to open the file itself.
  const std::string &temporaryPath() const { return temporary; }
  /// As it was given.
  const std::string &name() const { return given; }
  void commit();

private:
  std::string given, path, temporary;
  int descriptor;
};

/// Gives `path` the permissions of `model`, if that exists.
void copyPermissions(const std::string &model, const std::string &path);

/// Its error has the file's name.
void writeText(const std::string &path, std::string_view text);

/// Removes what an AtomicFile for `path` left behind in a process that is gone.
void removeAbandoned(const std::string &path);

/// Raises `action`, with `errno` as the cause.
[[noreturn]] void failWithErrno(const std::string &action);

} // namespace gradc::formats
