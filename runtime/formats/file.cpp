#include "runtime/formats/file.h"

#include "runtime/core/paths.h"
#include "runtime/formats/error.h"

#include <cerrno>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <dirent.h>
#include <fcntl.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utility>

namespace gradc::formats {

void failWithErrno(const std::string &action) {
  const char *cause = std::strerror(errno);
  throw Error(action + ": " + cause);
}

Bytes Bytes::slice(size_t offset, size_t length) const {
  if (offset > size || length > size - offset)
    throw Error("the file is cut short: it has " + std::to_string(size) + " bytes, but " + std::to_string(length) +
                " are needed from byte " + std::to_string(offset));
  return {{data, data.get() + offset}, length};
}

namespace {
struct Unmapper {
  size_t offset, size;
  void operator()(std::byte *mapped) const { munmap(mapped + offset, size); }
};
} // namespace

bool isMapped(const std::shared_ptr<const std::byte> &data) { return std::get_deleter<Unmapper>(data) != nullptr; }

void streamMapped(std::string_view mapped, const std::function<void(std::string_view)> &take) {
  constexpr size_t chunkBytes = 4 << 20;
  for (size_t start = 0; start < mapped.size(); start += chunkBytes) {
    std::string_view chunk = mapped.substr(start, chunkBytes);
    take(chunk);
    size_t intoPage = reinterpret_cast<uintptr_t>(chunk.data()) % getpagesize();
    madvise(const_cast<char *>(chunk.data() - intoPage), intoPage + chunk.size(), MADV_DONTNEED);
  }
}

Bytes mapFile(const std::string &path, size_t offset, size_t length) {
  Bytes whole = mapFile(path), part = whole.slice(offset, length);
  // Many tensors may each map one large file, which must not use up the address space.
  size_t page = getpagesize(), begin = offset / page * page, end = (offset + length + page - 1) / page * page;
  auto *mapping = const_cast<std::byte *>(whole.data.get());
  Unmapper &unmapper = *std::get_deleter<Unmapper>(whole.data);
  munmap(mapping, begin);
  if (end < whole.size)
    munmap(mapping + end, whole.size - end);
  unmapper = {begin, end - begin};
  return part;
}

Bytes mapFile(const std::string &path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  int descriptor = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0)
    failWithErrno("cannot read");
  std::unique_ptr<int, void (*)(int *)> closer(&descriptor, [](int *open) { close(*open); });
  struct stat status{};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode))
    throw Error("cannot read: not a regular file");
  size_t size = status.st_size;
  if (size == 0)
    throw Error("the file is empty");
  void *memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (memory == MAP_FAILED)
    failWithErrno("cannot read");
  return {{static_cast<std::byte *>(memory), Unmapper{0, size}}, size};
}

bool hasExtension(std::string_view path, std::string_view extension) {
  return path.size() >= extension.size() &&
         strncasecmp(path.data() + path.size() - extension.size(), extension.data(), extension.size()) == 0;
}

bool exists(const std::string &path) { return access(path.c_str(), F_OK) == 0; }

std::string followLinks(const std::string &path) {
  core::Path found;
  return core::followLinks(path.c_str(), found) ? found : path;
}

static std::string temporaryFor(const std::string &path, pid_t writer) {
  return path + "." + std::to_string(writer) + ".tmp";
}

AtomicFile::AtomicFile(const std::string &name, bool executable)
    : given(name), path(followLinks(name)), temporary(temporaryFor(path, getpid())) {
  // A rename would replace a device or a read-only file, and would refuse a directory only after all the work.
  if (struct stat status{}; stat(name.c_str(), &status) == 0 && !S_ISREG(status.st_mode))
    throw Error("cannot write: not a regular file");
  if (access(path.c_str(), W_OK) != 0 && errno != ENOENT && errno != ETXTBSY)
    failWithErrno("cannot write");
  descriptor = open(temporary.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, executable ? 0777 : 0666);
  if (descriptor < 0)
    failWithErrno("cannot write");
  if (!executable)
    copyPermissions(path, temporary);
}

AtomicFile::~AtomicFile() {
  close(descriptor);
  unlink(temporary.c_str());
}

void AtomicFile::write(const void *data, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t written = ::write(descriptor, static_cast<const char *>(data) + done, size - done);
    if (written < 0)
      failWithErrno("cannot write");
    done += written;
  }
}

void AtomicFile::reserve(size_t size) {
  errno = size ? posix_fallocate(descriptor, 0, size) : 0;
  if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)
    failWithErrno("cannot write");
}

void AtomicFile::commit() {
  // A program cannot be started while its file is open for writing.
  if (fsync(descriptor) != 0 || close(std::exchange(descriptor, -1)) != 0 ||
      std::rename(temporary.c_str(), path.c_str()) != 0)
    failWithErrno("cannot write");
  core::syncFolderOf(path.c_str());
}

void copyPermissions(const std::string &model, const std::string &path) {
  // Its owner must still be able to fill it.
  if (struct stat status{}; stat(model.c_str(), &status) == 0)
    chmod(path.c_str(), (status.st_mode & ACCESSPERMS) | S_IRUSR | S_IWUSR);
}

void writeText(const std::string &path, std::string_view text) {
  within(path, [&] {
    AtomicFile file(path);
    file.write(text.data(), text.size());
    file.commit();
  });
}

void removeAbandoned(const std::string &given) {
  std::string path = followLinks(given), name = path.substr(folderOf(path).size());
  std::unique_ptr<DIR, int (*)(DIR *)> folder(opendir((folderOf(path) + ".").c_str()), closedir);
  while (dirent *entry = folder ? readdir(folder.get()) : nullptr) {
    std::string_view found = entry->d_name;
    pid_t writer = 0;
    std::from_chars(found.begin() + std::min(name.size() + 1, found.size()), found.end(), writer);
    if (writer > 0 && found == temporaryFor(name, writer) && kill(writer, 0) != 0 && errno == ESRCH)
      unlink(temporaryFor(path, writer).c_str());
  }
}

} // namespace gradc::formats
