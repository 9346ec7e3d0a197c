#include "runtime/formats/convert.h"
#include "runtime/formats/scalar.h"
#include "tests/formats/support.h"

#include <cmath>

namespace gradc::formats {
namespace {

std::string refusal(const char *json, DType from, DType to) {
  return errorOf([&] { convert(parseLiteral(json, from), to); });
}

TEST(Convert, EveryDtypeBecomesEveryOther) {
  for (int from = 0; from <= static_cast<int>(DType::boolean); ++from)
    for (int to = 0; to <= static_cast<int>(DType::boolean); ++to)
      EXPECT_EQ(describe(convert(parseLiteral("[0, 1, 1]", DType(from)), DType(to))),
                describe(parseLiteral("[0, 1, 1]", DType(to))));
}

TEST(Convert, NamesTheFirstValueThatWouldChange) {
  EXPECT_EQ(refusal("[[0, 1], [2.5, 3.5]]", DType::float32, DType::int64),
            "the value 2.5 at [1, 0] cannot be held exactly as int64");
  EXPECT_THAT(refusal("[127, 128]", DType::uint8, DType::int8), HasSubstr("128 at [1]"));
  EXPECT_THAT(refusal("[0, -1]", DType::int8, DType::uint8), HasSubstr("-1 at [1]"));
  EXPECT_THAT(refusal("[-9223372036854775808.0, 9223372036854775808.0]", DType::float64, DType::int64),
              HasSubstr("at [1]"));
  EXPECT_THAT(refusal(R"(["inf"])", DType::float16, DType::int32), HasSubstr("inf"));
  uint64_t huge = 1ULL << 63;
  EXPECT_THAT(errorOf([&] { convert(viewOf(Element::uint64, {}, &huge), DType::int64); }),
              HasSubstr("9223372036854775808"));
}

TEST(Convert, MakesAnyNonzeroBoolOne) {
  const uint8_t bytes[] = {0, 255};
  EXPECT_EQ(convert(viewOf(Element::boolean, {2}, bytes), DType::boolean).data.get()[1], std::byte{1});
}

TEST(Convert, GathersRowsInTheOrderGiven) {
  Array from = parseLiteral("[[0, 1], [2, 3], [4, 255]]", DType::uint8);
  const int64_t rows[] = {2, 0, 2, 1, 1, 0};
  float to[12];
  gatherFor(from.element, DType::float32)(from.data.get(), rows, 2, reinterpret_cast<std::byte *>(to));
  EXPECT_THAT(to, testing::ElementsAre(4, 255, 0, 1, 4, 255, 2, 3, 2, 3, 0, 1));
}

template <typename Half>
Half halfOf(uint16_t bits) {
  return std::bit_cast<Half>(bits);
}

/// Checks every value, and the floats on and beside the midpoint to the next one.
template <typename Half>
void checkRounding(uint16_t infinity) {
  for (uint16_t bits = 0; bits + 1 < infinity; ++bits) {
    auto low = static_cast<float>(halfOf<Half>(bits)), high = static_cast<float>(halfOf<Half>(bits + 1));
    float middle = low + (high - low) / 2;
    ASSERT_EQ(Half(low).bits, bits);
    ASSERT_EQ(Half(-low).bits, bits | 0x8000);
    ASSERT_EQ(Half(std::nextafter(middle, low)).bits, bits);
    ASSERT_EQ(Half(middle).bits, bits + bits % 2);
    ASSERT_EQ(Half(std::nextafter(middle, high)).bits, bits + 1);
  }
  EXPECT_EQ(Half(std::numeric_limits<float>::max()).bits, infinity);
  EXPECT_EQ(static_cast<float>(Half(-INFINITY)), -INFINITY);
  EXPECT_TRUE(std::isnan(static_cast<float>(Half(std::bit_cast<float>(0x7f800001)))));
}

TEST(Convert, Float16RoundsToNearestEven) {
  checkRounding<Float16>(0x7c00);
  EXPECT_EQ(static_cast<float>(halfOf<Float16>(1)), 0x1p-24f);
  EXPECT_EQ(static_cast<float>(Float16(65519.f)), 65504.f);
  EXPECT_EQ(static_cast<float>(Float16(65520.f)), INFINITY);
}

TEST(Convert, BFloat16RoundsToNearestEven) { checkRounding<BFloat16>(0x7f80); }

} // namespace
} // namespace gradc::formats
