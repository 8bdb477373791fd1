#include "graph/ir/dtype.h"

#include <bit>
#include <cmath>
#include <limits>

#include "graph/ir/op.h"
#include "support/support.h"

namespace frit::test {
namespace {

using enum DType;
using graph::from_bits;
using graph::to_bits;

TEST(DTypes, PromoteAsInPyTorch) {
  // The rows and columns follow kAllDTypes, and the entries are those of torch.promote_types.
  constexpr std::array<std::array<DType, 10>, 10> kTable{{
      {Bool, Int8, Int16, Int32, Int64, UInt8, Float16, BFloat16, Float32, Float64},
      {Int8, Int8, Int16, Int32, Int64, Int16, Float16, BFloat16, Float32, Float64},
      {Int16, Int16, Int16, Int32, Int64, Int16, Float16, BFloat16, Float32, Float64},
      {Int32, Int32, Int32, Int32, Int64, Int32, Float16, BFloat16, Float32, Float64},
      {Int64, Int64, Int64, Int64, Int64, Int64, Float16, BFloat16, Float32, Float64},
      {UInt8, Int16, Int16, Int32, Int64, UInt8, Float16, BFloat16, Float32, Float64},
      {Float16, Float16, Float16, Float16, Float16, Float16, Float16, Float32, Float32, Float64},
      {BFloat16, BFloat16, BFloat16, BFloat16, BFloat16, BFloat16, Float32, BFloat16, Float32,
       Float64},
      {Float32, Float32, Float32, Float32, Float32, Float32, Float32, Float32, Float32, Float64},
      {Float64, Float64, Float64, Float64, Float64, Float64, Float64, Float64, Float64, Float64},
  }};
  for (size_t a = 0; a < kTable.size(); ++a) {
    for (size_t b = 0; b < kTable.size(); ++b) {
      EXPECT_EQ(promote_types(kAllDTypes[a], kAllDTypes[b]), kTable[a][b])
          << kAllDTypes[a] << " with " << kAllDTypes[b];
    }
  }
}

TEST(DTypes, AnUnknownNumberIsAnError) {
  EXPECT_THAT([] { size_of(std::bit_cast<DType>(uint8_t{99})); }, ThrowsError("99"));
}

/// Each finite value converts back to itself, and a float between two neighbours goes to the
/// nearer, or to the even one from the middle.
template <typename Half>
void expect_rounding_to_nearest_even(uint16_t infinity) {
  const auto value_of = [](int bits) { return float{std::bit_cast<Half>(uint16_t(bits))}; };
  for (int bits = 0; bits < infinity; ++bits) {
    const float value = value_of(bits);
    const float gap = bits + 1 < infinity ? value_of(bits + 1) - value : value - value_of(bits - 1);
    const float middle = value + gap / 2;
    const std::array<int, 5> actual{Half(value).bits, Half(-value).bits,
                                    Half(std::nextafter(middle, 0.0f)).bits, Half(middle).bits,
                                    Half(std::nextafter(middle, INFINITY)).bits};
    ASSERT_EQ(actual, (std::array{bits, bits | 0x8000, bits, bits + bits % 2, bits + 1}));
  }
  EXPECT_EQ(Half(INFINITY).bits, infinity);
  EXPECT_EQ(value_of(infinity), INFINITY);
  EXPECT_TRUE(std::isnan(value_of(infinity + 1)));
  EXPECT_TRUE(std::isnan(float{Half(std::bit_cast<float>(0x7f800001))}));
}

TEST(DTypes, HalvesRoundToNearestEven) {
  expect_rounding_to_nearest_even<frit::Float16>(0x7c00);
  expect_rounding_to_nearest_even<frit::BFloat16>(0x7f80);
}

TEST(DTypes, ScalarsConvertAsACastDoes) {
  struct Row {
    Scalar value;
    DType dtype;
    graph::Bits bits;
  };
  const std::vector<Row> rows{{1, Float16, 0x3c00},
                              {65504, Float16, 0x7bff},
                              {0x1p-24, Float16, 1},
                              {1, BFloat16, 0x3f80},
                              {-0.0, Float32, 0x80000000},
                              {true, Float64, 0x3ffULL << 52},
                              {0.1, Bool, 1},
                              {256, Bool, 1},
                              {NAN, Bool, 1},
                              {-1, UInt8, 255},
                              {300, Int8, 44},
                              {-2.9, Int16, 0xfffe},
                              {1e10, Int32, 0x80000000},
                              {NAN, Int64, 1ULL << 63},
                              {1e10, Int64, 10'000'000'000},
                              {1e39, Float32, 0x7f800000}};
  for (const auto& [value, dtype, bits] : rows) {
    EXPECT_EQ(to_bits(value, dtype), bits) << value.to<double>() << " to " << dtype;
    EXPECT_EQ(to_bits(from_bits(bits, dtype), dtype), bits) << dtype;
  }
  EXPECT_EQ(from_bits(0xfffe, Int16).to<int64_t>(), -2);
  EXPECT_EQ(from_bits(255, UInt8).to<int64_t>(), 255);
}

TEST(DTypes, TheIdentityOfAnExtremeIsTheOtherEndOfTheRange) {
  const auto ends = [](DType dtype) {
    const auto end = [&](graph::Op op) {
      return graph::format_bits(identity_of(op, dtype), dtype);
    };
    return end(graph::Op::Maximum) + " " + end(graph::Op::Minimum);
  };
  EXPECT_EQ(ends(Bool), "0 1");
  EXPECT_EQ(ends(UInt8), "0 255");
  EXPECT_EQ(ends(Int16), "-32768 32767");
  EXPECT_EQ(ends(Int64), "-9223372036854775808 9223372036854775807");
  EXPECT_EQ(ends(Float16), "-inf inf");
}

}  // namespace
}  // namespace frit::test
