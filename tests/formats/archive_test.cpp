#include "runtime/formats/safetensors.h"
#include "tests/formats/support.h"

#include <filesystem>
#include <fstream>

namespace gradc::formats {
namespace {

/// The parameter is the file's extension.
class ArchiveFile : public testing::TestWithParam<const char *> {
protected:
  ArchiveFile()
      : folder(testing::TempDir() + "archive-XXXXXX"),
        path(mkdtemp(folder.data()) + ("/a." + std::string(GetParam()))) {}
  ~ArchiveFile() override { std::filesystem::remove_all(folder); }

  void overwrite(const std::string &contents) const { std::ofstream(path, std::ios::binary) << contents; }
  std::string valueOrError() const {
    std::string value, error = errorOf([&] { value = describe(openArchive(path).read("x")); });
    return value + error;
  }

  std::string folder, path;
  Array pair = parseLiteral("[1, 2]", DType::int32);
};

TEST_P(ArchiveFile, KeepsNamesShapesAndValues) {
  std::vector<NamedArray> arrays = {{"flags", parseLiteral("[true, false, true]", DType::boolean)},
                                    {"größe.0/weight", parseLiteral("[[0.5], [-2]]", DType::float16)},
                                    {"scalar", parseLiteral("9007199254740993", DType::int64)},
                                    {"empty", parseLiteral("[[], []]", DType::float64)}};
  writeArchive(path, arrays);
  Archive archive = openArchive(path);
  EXPECT_EQ(archive.members.size(), arrays.size());
  for (const auto &[name, array] : arrays)
    EXPECT_EQ(describe(archive.read(name)), describe(array));
}

TEST_P(ArchiveFile, MayHoldNothing) {
  writeArchive(path, {});
  EXPECT_TRUE(openArchive(path).members.empty());
}

TEST_P(ArchiveFile, AFailedWriteLeavesTheOldFileAlone) {
  writeArchive(path, {{"x", pair}});
  EXPECT_THAT(errorOf([&] { writeArchive(path, {{"y", pair}, {"y", pair}}); }), HasSubstr("named 'y'"));
  AtomicFile(path).write("half", 4);
  EXPECT_EQ(describe(openArchive(path).read("x")), "int32[2] [1, 2]");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
}

TEST_P(ArchiveFile, NoTruncationIsMisread) {
  writeArchive(path, {{"x", pair}});
  std::string whole(mapFile(path).text());
  for (size_t size = 0; size < whole.size(); ++size) {
    overwrite(whole.substr(0, size));
    EXPECT_THAT(valueOrError(), testing::AnyOf(describe(pair), testing::StartsWith(path))) << size;
  }
}

TEST_P(ArchiveFile, AnyChangedByteIsReadOrRefusedByName) {
  writeArchive(path, {{"x", pair}});
  std::string whole(mapFile(path).text());
  for (size_t at = 0; at < whole.size(); ++at) {
    for (char value : {'\0', '9', '\xff'}) {
      overwrite(std::string(whole).replace(at, 1, 1, value));
      EXPECT_THAT(valueOrError(), testing::AnyOf(testing::StartsWith("int32[2]"), testing::StartsWith(path))) << at;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Formats, ArchiveFile, testing::Values("npz", "safetensors"),
                         [](auto info) { return info.param; });

Archive safetensors(const std::string &header, const std::string &data) {
  return parseSafetensors(bytesOf(static_cast<char>(header.size()) + std::string(7, '\0') + header + data));
}

std::string refusal(const std::string &header, const std::string &data) {
  return errorOf([&] { safetensors(header, data).read("a"); });
}

std::string entry(const std::string &name, const std::string &dtype, const std::string &shape,
                  const std::string &range) {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + range + "}";
}

TEST(Safetensors, ReadsUnalignedDataAndMetadata) {
  Archive archive = safetensors(R"({"__metadata__":{"k":"v"},)" + entry("a", "I16", "[]", "[1,3]") + "," +
                                    entry("b", "F8_E5M2", "[1]", "[0,1]") + "}",
                                "\1\2\1");
  EXPECT_EQ(describe(archive.read("a")), "int16[] 258");
  EXPECT_EQ(archive.metadata.at("k"), "v");
  EXPECT_THAT(errorOf([&] { archive.read("b"); }), HasSubstr("F8_E5M2 is not supported"));
}

TEST(Safetensors, RefusesRangesThatDoNotTileTheData) {
  std::string first = "{" + entry("a", "U8", "[2]", "[0,2]");
  EXPECT_THAT(refusal(first + "}", "abc"), HasSubstr("gap at byte 2"));
  EXPECT_THAT(refusal(first + "," + entry("b", "U8", "[2]", "[1,3]") + "}", "abc"), HasSubstr("overlap"));
  EXPECT_THAT(refusal(first + "," + entry("a", "U8", "[1]", "[2,3]") + "}", "abc"), HasSubstr("gap at byte 0"));
  EXPECT_THAT(refusal("{" + entry("a", "U8", "[2]", "[2,0]") + "}", "ab"), HasSubstr("not a range"));
}

TEST(Safetensors, RefusesMalformedEntries) {
  EXPECT_THAT(refusal("{" + entry("a", "F32", "[2]", "[0,2]") + "}", "ab"), HasSubstr("float32[2], but has 2 bytes"));
  EXPECT_THAT(refusal("{" + entry("a", "U8", "[-2]", "[0,2]") + "}", "ab"), HasSubstr("whole numbers"));
  EXPECT_THAT(refusal(R"({"a":1})", ""), HasSubstr("malformed"));
}

TEST(Safetensors, RecognisesAPyTorchPickle) {
  EXPECT_THAT(errorOf([] { parseSafetensors(bytesOf("PK\3\4 and so on")); }), HasSubstr("torch.save"));
}

} // namespace
} // namespace gradc::formats
