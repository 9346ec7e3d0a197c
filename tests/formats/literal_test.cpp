#include "tests/formats/support.h"

#include <bit>
#include <cmath>

namespace gradc::formats {
namespace {

std::string reread(std::string_view json, DType dtype) { return describe(parseLiteral(json, dtype)); }
std::string refusal(std::string_view json, DType dtype = DType::float32) {
  return errorOf([&] { parseLiteral(json, dtype); });
}

TEST(Literal, TakesItsShapeFromTheNesting) {
  EXPECT_EQ(reread("3", DType::float32), "float32[] 3.0");
  EXPECT_EQ(reread("[[1,2],[3,4],[5,6]]", DType::int8), "int8[3, 2] [[1, 2], [3, 4], [5, 6]]");
  EXPECT_EQ(reread("[[],[]]", DType::int64), "int64[2, 0] [[], []]");
}

TEST(Literal, AnEmptyListStandsForAnyEmptyShape) {
  EXPECT_TRUE(spellsShape({0}, {2, 0, 3}));
  EXPECT_TRUE(spellsShape({2, 0}, {2, 0, 3}));
  EXPECT_FALSE(spellsShape({3, 0}, {2, 0, 3}));
  EXPECT_FALSE(spellsShape({0}, {2}));
}

TEST(Literal, KeepsEveryInt64) {
  EXPECT_EQ(reread("[9223372036854775807, -9223372036854775808, 9007199254740993, 2.0]", DType::int64),
            "int64[4] [9223372036854775807, -9223372036854775808, 9007199254740993, 2]");
}

TEST(Literal, SpellsFloatsAsFloats) {
  EXPECT_EQ(reread(R"([0.1, 100, -0.0, 1e30, 1e-7, "nan", "inf", "-inf"])", DType::float32),
            R"(float32[8] [0.1, 100.0, -0.0, 1e+30, 1e-07, "nan", "inf", "-inf"])");
  EXPECT_EQ(reread("[0.30000000000000004, 5e-324]", DType::float64), "float64[2] [0.30000000000000004, 5e-324]");
  EXPECT_EQ(reread("0.3", DType::bfloat16), "bfloat16[] 0.30078125");
  EXPECT_EQ(reread("[true, 0, 1.0]", DType::boolean), "bool[3] [true, false, true]");
}

TEST(Literal, DigitsGiveTheBitsBackThroughADouble) {
  auto survives = [](uint32_t bits) {
    std::string text = spell(viewOf(Element::float32, {}, &bits), 0);
    return std::bit_cast<uint32_t>(static_cast<float>(std::strtod(text.c_str(), nullptr))) == bits;
  };
  EXPECT_TRUE(survives(0x15ae43fd)); // Its own shortest digits, 7.038531e-26, round twice to its neighbour.
  for (uint32_t bits = 0; bits < 0x7f800000; bits += 40009)
    ASSERT_TRUE(survives(bits)) << bits;
}

TEST(Literal, RefusesRaggedLists) {
  for (const char *json : {"[[1,2],[3]]", "[[1],2]", "[1,[2]]", "[[],[1]]", "[[],[[]]]", "[[],1]", "[[[]],[1]]"})
    EXPECT_THAT(refusal(json), HasSubstr("ragged")) << json;
}

TEST(Literal, RefusesWhatIsNotANumber) {
  EXPECT_THAT(refusal(R"(["one"])"), HasSubstr(R"(found "one")"));
  EXPECT_THAT(refusal("[null]"), HasSubstr("found null"));
  EXPECT_THAT(refusal("{}"), HasSubstr("found an object"));
  EXPECT_THAT(refusal("[1 2]"), HasSubstr("not valid JSON"));
  EXPECT_THAT(refusal("[-Infinity]"), HasSubstr("as strings"));
  EXPECT_THAT(refusal(""), HasSubstr("not valid JSON"));
  EXPECT_THAT(refusal(std::string(100000, '[')), HasSubstr("nest deeper than 32"));
}

TEST(Literal, RefusesToChangeAnInteger) {
  EXPECT_THAT(refusal("[1.5]", DType::int64), HasSubstr("1.5"));
  EXPECT_THAT(refusal(R"(["nan"])", DType::int32), HasSubstr("nan"));
  EXPECT_THAT(refusal("[256]", DType::uint8), HasSubstr("256"));
  EXPECT_THAT(refusal("[2]", DType::boolean), HasSubstr("bool"));
  EXPECT_THAT(refusal("9223372036854775808", DType::int64), HasSubstr("9223372036854775808"));
  EXPECT_THAT(refusal("-9223372036854775809", DType::int64), HasSubstr("-9223372036854775809"));
}

} // namespace
} // namespace gradc::formats
