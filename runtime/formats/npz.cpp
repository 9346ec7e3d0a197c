#include "runtime/formats/npz.h"

#include "runtime/formats/convert.h"
#include "runtime/formats/error.h"
#include "runtime/formats/json.h"
#include "runtime/formats/npy.h"
#include "runtime/formats/zip.h"

#include <algorithm>
#include <minizip/zip.h>

namespace gradc::formats {
namespace {

constexpr std::string_view memberExtension = ".npy";
/// minizip counts bytes in an int.
constexpr size_t chunkSize = 1 << 30;
constexpr unsigned utf8Flag = 1 << 11;

void checkWrite(bool succeeded) {
  if (!succeeded)
    failWithErrno("cannot write");
}

/// Another program's comment is no metadata.
Metadata metadataOf(const std::string &comment) {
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

Archive parseNpz(const Bytes &file) {
  ZipDirectory directory = readZipDirectory(file);
  Archive archive{.metadata = metadataOf(directory.comment)};
  for (const ZipMember &member : directory.members) {
    if (!member.name.ends_with(memberExtension))
      continue;
    std::string name = member.name.substr(0, member.name.size() - memberExtension.size());
    if (!archive.members.emplace(name, [=] { return parseNpy(member.read(file)); }).second)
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
