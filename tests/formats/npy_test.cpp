#include "runtime/formats/npy.h"
#include "tests/formats/support.h"

namespace gradc::formats {
namespace {

using namespace std::string_literals;

std::string npy(const std::string &header, const std::string &data, char version = 1) {
  return "\x93NUMPY"s + version + '\0' + static_cast<char>(header.size()) + std::string(version == 1 ? 1 : 3, '\0') +
         header + data;
}

std::string header(const std::string &descr, const std::string &shape, const std::string &fortranOrder = "False") {
  return "{'descr': " + descr + ", 'fortran_order': " + fortranOrder + ", 'shape': " + shape + ", }\n";
}

std::string read(const std::string &file) { return describe(parseNpy(bytesOf(file))); }
std::string refusal(const std::string &file) {
  return errorOf([&] { read(file); });
}

TEST(Npy, ReadsEachVersion) {
  for (char version : {1, 2, 3})
    EXPECT_EQ(read(npy(header("'|u1'", "(2,)"), "\1\2", version)), "uint8[2] [1, 2]");
  EXPECT_THAT(refusal(npy(header("'|u1'", "(2,)"), "\1\2", 4)), HasSubstr("version 4"));
}

TEST(Npy, ReadsOtherWritersHeaders) {
  EXPECT_EQ(read(npy(R"({"shape":(1L,2L),"fortran_order":False,"descr":"i1"})", "\1\xff")), "int8[1, 2] [[1, -1]]");
}

TEST(Npy, ReadsScalarsAndEmptyArrays) {
  EXPECT_EQ(read(npy(header("'|b1'", "()"), "\1")), "bool[] true");
  EXPECT_EQ(read(npy(header("'>f8'", "(2, 0)", "True"), "")), "float64[2, 0] [[], []]");
}

TEST(Npy, ReadsBigEndian) { EXPECT_EQ(read(npy(header("'>u2'", "(2,)"), "\1\0\0\1"s)), "uint16[2] [256, 1]"); }

TEST(Npy, ReadsFortranOrder) {
  EXPECT_EQ(read(npy(header("'|u1'", "(2, 3, 2)", "True"), "\1\2\3\4\5\6\7\10\11\12\13\14")),
            "uint8[2, 3, 2] [[[1, 7], [3, 9], [5, 11]], [[2, 8], [4, 10], [6, 12]]]");
}

TEST(Npy, SaysWhatItCannotRead) {
  EXPECT_THAT(refusal(npy(header("'|O'", "(1,)"), "")), HasSubstr("pickled"));
  EXPECT_THAT(refusal(npy(header("'<U3'", "(1,)"), "")), HasSubstr("text"));
  EXPECT_THAT(refusal(npy(header("'<c8'", "(1,)"), "")), HasSubstr("complex"));
  EXPECT_THAT(refusal(npy(header("''", "(1,)"), "")), HasSubstr("unsupported"));
  EXPECT_THAT(refusal(npy(header("[('a', '<f4')]", "(1,)"), "")), HasSubstr("records"));
  EXPECT_THAT(refusal(npy("{'descr': '<f4'}", "")), HasSubstr("malformed"));
  EXPECT_THAT(refusal("1,2,3\n"), HasSubstr("not a .npy file"));
}

TEST(Npy, RefusesImpossibleShapes) {
  for (const char *shape : {"(-1,)", "(4294967296, 4294967296)", "(0, 4294967296, 4294967296)"})
    EXPECT_THAT(refusal(npy(header("'<f4'", shape), "")), HasSubstr("no array can have")) << shape;
}

TEST(Npy, RefusesEveryTruncation) {
  std::string file = npy(header("'<i2'", "(2,)"), "abcd");
  for (size_t size = 0; size < file.size(); ++size)
    EXPECT_NE(refusal(file.substr(0, size)), "") << size;
}

TEST(Npy, AlignsTheDataThatItWrites) {
  std::string written = npyHeader(parseLiteral("[[1], [2]]", DType::uint8));
  EXPECT_EQ(written.size() % 64, 0);
  EXPECT_EQ(read(written + "\1\2"), "uint8[2, 1] [[1], [2]]");
}

} // namespace
} // namespace gradc::formats
