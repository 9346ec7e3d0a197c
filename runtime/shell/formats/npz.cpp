#include "runtime/shell/formats/npz.h"

#include "runtime/shell/formats/convert.h"
#include "runtime/shell/formats/error.h"
#include "runtime/shell/formats/json.h"
#include "runtime/shell/formats/npy.h"

#include <algorithm>
#include <minizip/unzip.h>
#include <minizip/zip.h>

namespace gradc::formats {
namespace {

constexpr std::string_view memberExtension = ".npy";
/// minizip counts bytes in an int.
constexpr size_t chunkSize = 1 << 30;
/// Deflate cannot shrink data further than this.
constexpr size_t bestCompression = 1032;
constexpr unsigned encryptedFlag = 1, utf8Flag = 1 << 11;

void checkRead(bool succeeded) {
  if (!succeeded)
    throw Error("the zip archive is damaged");
}

void checkWrite(bool succeeded) {
  if (!succeeded)
    failWithErrno("cannot write");
}

Bytes readMember(unzFile zip, const Bytes &file, const unz64_file_pos &position, const unz_file_info64 &info) {
  if ((info.flag & encryptedFlag) || (info.compression_method != 0 && info.compression_method != Z_DEFLATED))
    throw Error("it is encrypted, or compressed with another method than deflate");
  checkRead(unzGoToFilePos64(zip, &position) == UNZ_OK && unzOpenCurrentFile(zip) == UNZ_OK);
  size_t size = info.uncompressed_size;
  if (info.compression_method == 0) {
    Bytes stored = file.slice(unzGetCurrentFileZStreamPos64(zip), size);
    checkRead(crc32_z(0, reinterpret_cast<const Bytef *>(stored.data.get()), size) == info.crc);
    return stored;
  }

  checkRead(size / bestCompression <= file.size);
  Buffer buffer = allocate(size);
  for (size_t done = 0; done < size;) {
    int count = unzReadCurrentFile(zip, buffer.get() + done, std::min(size - done, chunkSize));
    checkRead(count > 0);
    done += count;
  }
  checkRead(unzCloseCurrentFile(zip) == UNZ_OK); // This compares the checksum.
  return {buffer, size};
}

/// Another program's comment is no metadata.
Metadata readMetadata(unzFile zip, size_t commentSize) {
  std::string comment(commentSize, '\0');
  checkRead(unzGetGlobalComment(zip, comment.data(), commentSize) >= 0);
  Json json = Json::parse(comment, nullptr, /*allow_exceptions=*/false);
  return json.is_object() && std::ranges::all_of(json, std::mem_fn(&Json::is_string)) ? json.get<Metadata>()
                                                                                      : Metadata();
}

void writeMember(zipFile zip, const std::string &name, const Array &array) {
  std::string header = npyHeader(array);
  size_t size = array.bytes();
  zip_fileinfo info{.tmz_date = {.tm_mday = 1, .tm_year = 1980}}; // A fixed date keeps equal results equal.
  checkWrite(zipOpenNewFileInZip4_64(zip, (name + std::string(memberExtension)).c_str(), &info, nullptr, 0, nullptr, 0,
                                     nullptr,
                                     /*method=*/0, 0, 0, 0, 0, 0, nullptr, 0, 0, utf8Flag, /*zip64=*/1) == ZIP_OK);
  checkWrite(zipWriteInFileInZip(zip, header.data(), header.size()) == ZIP_OK);
  for (size_t done = 0; done < size; done += chunkSize)
    checkWrite(zipWriteInFileInZip(zip, array.data.get() + done, std::min(size - done, chunkSize)) == ZIP_OK);
  checkWrite(zipCloseFileInZip(zip) == ZIP_OK);
}

} // namespace

Archive openNpz(const std::string &path) {
  Bytes file = mapFile(path);
  // With no members, the end record comes first, and minizip takes its offset of 0 for a failure.
  if (file.text().starts_with("PK\5\6"))
    return {};
  std::shared_ptr<void> zip(unzOpen64(path.c_str()), unzClose);
  unz_global_info64 directory;
  if (!zip || unzGetGlobalInfo64(zip.get(), &directory) != UNZ_OK)
    throw Error("not a .npz file, or one that is empty or cut short");

  Archive archive{.metadata = readMetadata(zip.get(), directory.size_comment)};
  std::vector<char> nameBuffer(1 << 16);
  for (size_t i = 0; i < directory.number_entry; ++i) {
    unz_file_info64 info;
    unz64_file_pos position;
    checkRead((i == 0 ? unzGoToFirstFile(zip.get()) : unzGoToNextFile(zip.get())) == UNZ_OK &&
              unzGetCurrentFileInfo64(zip.get(), &info, nameBuffer.data(), nameBuffer.size(), nullptr, 0, nullptr, 0) ==
                  UNZ_OK &&
              unzGetFilePos64(zip.get(), &position) == UNZ_OK);
    std::string name(nameBuffer.data(), info.size_filename);
    if (!name.ends_with(memberExtension))
      continue;
    name.resize(name.size() - memberExtension.size());
    auto read = [=] { return parseNpy(readMember(zip.get(), file, position, info)); };
    if (!archive.members.emplace(name, read).second)
      throw Error("two arrays are named '" + name + "'");
  }
  return archive;
}

void writeNpz(AtomicFile &file, const std::vector<NamedArray> &arrays, const Metadata &metadata) {
  auto close = [](zipFile open) { return zipClose(open, nullptr); };
  std::unique_ptr<void, decltype(close)> zip(zipOpen64(file.temporaryPath().c_str(), APPEND_STATUS_CREATE));
  checkWrite(zip != nullptr);
  for (const auto &[name, array] : arrays)
    writeMember(zip.get(), name, array.element == Element::bfloat16 ? convert(array, abi::DType::float32) : array);
  std::string comment = metadata.empty() ? "" : Json(metadata).dump(-1, ' ', true, Json::error_handler_t::replace);
  checkWrite(zipClose(zip.release(), comment.c_str()) == ZIP_OK);
}

} // namespace gradc::formats
