// Reads zip archives. minizip 1.1 ignores the 64-bit sizes and offsets that every archive past 2 GiB from NumPy has.
#pragma once

#include "runtime/formats/file.h"

namespace gradc::formats {

struct ZipMember {
  std::string name;
  uint64_t flags, method, crc, size, storedSize, offset;

  /// A stored member shares the memory of `file`, its archive. A compressed one is inflated.
  Bytes read(const Bytes &file) const;
};

struct ZipDirectory {
  std::vector<ZipMember> members;
  std::string comment;
};

ZipDirectory readZipDirectory(const Bytes &file);

} // namespace gradc::formats
