#include "runtime/formats/zip.h"

#include "runtime/formats/error.h"

#include <algorithm>
#include <cstring>
#include <utility>

#define ZLIB_CONST
#include <zlib.h>

namespace gradc::formats {
namespace {

/// Deflate cannot shrink data further than this.
constexpr uint64_t bestCompression = 1032;
constexpr uint64_t encryptedFlag = 1, stored = 0;

void require(bool holds) {
  if (!holds)
    throw Error("the zip archive is damaged");
}

/// The fixed part of one of the format's records.
class Record {
public:
  Record(const Bytes &file, uint64_t offset, uint64_t size, std::string_view signature = "")
      : bytes(file.slice(offset, size)), end(offset + size) {
    require(bytes.text().starts_with(signature));
  }

  uint64_t number(size_t offset, size_t size) const {
    uint64_t value = 0;
    std::memcpy(&value, bytes.data.get() + offset, size);
    return value;
  }

  Bytes bytes;
  uint64_t end;
};

/// The extra field with the id 1 holds, in this order, those numbers that did not fit in 32 bits.
void readWideNumbers(const Bytes &extra, ZipMember &member) {
  for (uint64_t at = 0; at + 4 <= extra.size;) {
    Record field(extra, at, 4);
    at = field.end;
    if (field.number(0, 2) == 1) {
      for (uint64_t *number : {&member.size, &member.storedSize, &member.offset})
        if (*number == UINT32_MAX)
          *number = Record(extra, std::exchange(at, at + 8), 8).number(0, 8);
      return;
    }
    at += field.number(2, 2);
  }
}

Bytes inflated(const Bytes &from, uint64_t size) {
  require(size / bestCompression <= from.size);
  Buffer buffer = allocate(size);
  z_stream stream{.next_in = reinterpret_cast<const Bytef *>(from.data.get()),
                  .next_out = reinterpret_cast<Bytef *>(buffer.get())};
  int status = inflateInit2(&stream, -MAX_WBITS);
  while (status == Z_OK) {
    // zlib counts what is left in 32 bits.
    stream.avail_in = std::min<uint64_t>(from.size - stream.total_in, UINT32_MAX);
    stream.avail_out = std::min<uint64_t>(size - stream.total_out, UINT32_MAX);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  require(status == Z_STREAM_END && stream.total_out == size);
  return {buffer, size};
}

} // namespace

Bytes ZipMember::read(const Bytes &file) const {
  if ((flags & encryptedFlag) || (method != stored && method != Z_DEFLATED))
    throw Error("it is encrypted, or compressed with another method than deflate");
  Record local(file, offset, 30, "PK\3\4");
  Bytes data = file.slice(local.end + local.number(26, 2) + local.number(28, 2), storedSize);
  if (method != stored)
    data = inflated(data, size);
  require(data.size == size && crc32_z(0, reinterpret_cast<const Bytef *>(data.data.get()), size) == crc);
  return data;
}

ZipDirectory readZipDirectory(const Bytes &file) {
  constexpr size_t endSize = 22, locatorSize = 20;
  size_t tail = file.size - std::min<size_t>(file.size, endSize + UINT16_MAX);
  size_t found = file.text().substr(tail).rfind("PK\5\6");
  if (found == std::string_view::npos)
    throw Error("not a .npz file, or one that is empty or cut short");
  found += tail;
  Record last(file, found, endSize);
  ZipDirectory directory{.comment = std::string(file.slice(last.end, last.number(20, 2)).text())};
  uint64_t count = last.number(10, 2), at = last.number(16, 4);
  if (found >= locatorSize && file.text().substr(found - locatorSize).starts_with("PK\6\7")) {
    Record wide(file, Record(file, found - locatorSize, locatorSize).number(8, 8), 56, "PK\6\6");
    count = wide.number(32, 8);
    at = wide.number(48, 8);
  }

  for (uint64_t i = 0; i < count; ++i) {
    Record entry(file, at, 46, "PK\1\2");
    Record name(file, entry.end, entry.number(28, 2)), extra(file, name.end, entry.number(30, 2));
    directory.members.push_back({.name = std::string(name.bytes.text()),
                                 .flags = entry.number(8, 2),
                                 .method = entry.number(10, 2),
                                 .crc = entry.number(16, 4),
                                 .size = entry.number(24, 4),
                                 .storedSize = entry.number(20, 4),
                                 .offset = entry.number(42, 4)});
    readWideNumbers(extra.bytes, directory.members.back());
    at = extra.end + entry.number(32, 2);
  }
  return directory;
}

} // namespace gradc::formats
