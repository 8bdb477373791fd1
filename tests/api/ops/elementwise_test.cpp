#include "api/known_values.h"

namespace frit::test {
namespace {

using enum DType;

TEST(Promotion, LowerRanksCountOnlyWithAHigherCategory) {
  const auto vector = [](DType dtype) { return ones({2}, dtype); };
  const auto number = [](DType dtype) { return ones({}, dtype); };
  const std::vector<std::pair<Tensor, DType>> rows{
      {vector(Int8) + vector(UInt8), Int16},
      {vector(Float16) + vector(BFloat16), Float32},
      {vector(Int64) + vector(Float16), Float16},
      {vector(Int8) + number(Int64), Int8},
      {vector(Int8) + number(Float64), Float64},
      {vector(Float16) + number(Float64), Float16},
      {vector(Bool) + number(Int16), Int16},
      {number(Int32) + number(Int64), Int64},
      {number(Float16) * 2.5, Float16},
      {vector(UInt8) + 1, UInt8},
      {vector(UInt8) + 2.5, Float32},
      {vector(Bool) + true, Bool},
      {vector(Bool) + 1, Int64},
      {vector(Int64) / vector(Int64), Float32},
      {exp(vector(Int64)), Float32},
      {square(vector(Bool)), Int64},
      {where(vector(Bool), 1, 2), Int64},
      {where(vector(Bool), number(Int8), 2), Int8},
      {clamp(vector(Int8), number(Float64), vector(Float16)), Float16},
      {concat({vector(Bool), vector(Int8), vector(UInt8)}), Int16},
  };
  for (size_t row = 0; row < rows.size(); ++row) {
    EXPECT_EQ(rows[row].first.dtype(), rows[row].second) << "row " << row;
  }
}

TEST(Elementwise, FunctionsOfOneTensor) {
  const Tensor x = input_of({-0.75, 0.25, 2.5}, {3});
  expect_known({
      {neg(x), Float32, {3}, {0.75, -0.25, -2.5}},
      {abs(x), Float32, {3}, {0.75, 0.25, 2.5}},
      {sign(x), Float32, {3}, {-1, 1, 1}},
      {square(x), Float32, {3}, {0.5625, 0.0625, 6.25}},
      {floor(x), Float32, {3}, {-1, 0, 2}},
      {ceil(x), Float32, {3}, {0, 1, 3}},
      {trunc(x), Float32, {3}, {0, 0, 2}},
      {round(x), Float32, {3}, {-1, 0, 2}},
      {frac(x), Float32, {3}, {-0.75, 0.25, 0.5}},
      {sqrt(x), Float32, {3}, {kNan, 0.5, 1.581139}},
      {rsqrt(x), Float32, {3}, {kNan, 2, 0.6324555}},
      {reciprocal(x), Float32, {3}, {-1.333333, 4, 0.4}},
      {exp(x), Float32, {3}, {0.4723665, 1.284025, 12.18249}},
      {exp2(x), Float32, {3}, {0.5946035, 1.189207, 5.656854}},
      {expm1(x), Float32, {3}, {-0.5276334, 0.2840254, 11.18249}},
      {log(x), Float32, {3}, {kNan, -1.386294, 0.9162908}},
      {log2(x), Float32, {3}, {kNan, -2, 1.321928}},
      {log10(x), Float32, {3}, {kNan, -0.60206, 0.39794}},
      {log1p(x), Float32, {3}, {-1.386294, 0.2231435, 1.252763}},
      {sin(x), Float32, {3}, {-0.6816388, 0.247404, 0.5984721}},
      {cos(x), Float32, {3}, {0.7316889, 0.9689124, -0.8011436}},
      {tan(x), Float32, {3}, {-0.9315965, 0.2553419, -0.7470223}},
      {asin(x), Float32, {3}, {-0.8480621, 0.2526802, kNan}},
      {acos(x), Float32, {3}, {2.418859, 1.318116, kNan}},
      {atan(x), Float32, {3}, {-0.6435011, 0.2449787, 1.19029}},
      {sinh(x), Float32, {3}, {-0.8223167, 0.2526123, 6.050205}},
      {cosh(x), Float32, {3}, {1.294683, 1.031413, 6.132289}},
      {tanh(x), Float32, {3}, {-0.6351489, 0.2449187, 0.9866143}},
      {asinh(x), Float32, {3}, {-0.6931472, 0.2474665, 1.647231}},
      {acosh(x), Float32, {3}, {kNan, kNan, 1.566799}},
      {atanh(x), Float32, {3}, {-0.972955, 0.2554128, kNan}},
      {erf(x), Float32, {3}, {-0.7111557, 0.2763264, 0.999593}},
      {erfc(x), Float32, {3}, {1.711156, 0.7236736, 0.000406952}},
      {lgamma(x), Float32, {3}, {1.575705, 1.288023, 0.2846829}},
  });
}

TEST(Elementwise, FunctionsOfSeveralOperands) {
  const Tensor a = input_of({-5.5, 5.5, 2, 0}, {4});
  const Tensor b = input_of({2, -2, 2, 4}, {4});
  expect_known({
      {a + b, Float32, {4}, {-3.5, 3.5, 4, 4}},
      {a - b, Float32, {4}, {-7.5, 7.5, 0, -4}},
      {a * b, Float32, {4}, {-11, -11, 4, 0}},
      {a / b, Float32, {4}, {-2.75, -2.75, 1, 0}},
      {a % b, Float32, {4}, {0.5, -0.5, 0, 0}},
      {a == b, Bool, {4}, {0, 0, 1, 0}},
      {a != b, Bool, {4}, {1, 1, 0, 1}},
      {a < b, Bool, {4}, {1, 0, 0, 1}},
      {a <= b, Bool, {4}, {1, 0, 1, 1}},
      {a > b, Bool, {4}, {0, 1, 0, 0}},
      {a >= b, Bool, {4}, {0, 1, 1, 0}},
      {floor_divide(a, b), Float32, {4}, {-3, -3, 1, 0}},
      {fmod(a, b), Float32, {4}, {-1.5, 1.5, 0, 0}},
      {pow(a, b), Float32, {4}, {30.25, 0.03305785, 4, 0}},
      {atan2(a, b), Float32, {4}, {-1.222025, 1.919567, 0.7853981, 0}},
      {hypot(a, b), Float32, {4}, {5.85235, 5.85235, 2.828427, 4}},
      {logaddexp(a, b), Float32, {4}, {2.000553, 5.500553, 2.693147, 4.01815}},
      {copysign(a, b), Float32, {4}, {5.5, -5.5, 2, 0}},
      {maximum(a, b), Float32, {4}, {2, 5.5, 2, 4}},
      {minimum(a, b), Float32, {4}, {-5.5, -2, 2, 0}},
      {logical_xor(a, b), Bool, {4}, {0, 0, 0, 1}},
      {trunc_divide(a, b), Float32, {4}, {-2, -2, 1, 0}},
      {a && b, Bool, {4}, {1, 1, 1, 0}},
      {a || 0, Bool, {4}, {1, 1, 1, 0}},
      {1 - a, Float32, {4}, {6.5, -4.5, -1, 1}},
      {lerp(a, b, 0.25), Float32, {4}, {-3.625, 3.625, 2, 1}},
      {lerp(a, b, 0.75), Float32, {4}, {0.125, -0.125, 2, 3}},
      {clamp(a, -1, b), Float32, {4}, {-1, -2, 2, 0}},
      {clamp(a, {}, 1), Float32, {4}, {-5.5, 1, 1, 0}},
      {clamp(a, 3, 1), Float32, {4}, {1, 1, 1, 1}},
      {where(a > b, a, 9), Float32, {4}, {9, 5.5, 9, 9}},
      {masked_fill(a, b < 0, -kInf), Float32, {4}, {-5.5, -kInf, 2, 0}},
      {pow(b, 0), Float32, {4}, {1, 1, 1, 1}},
      {pow(b, 1), Float32, {4}, {2, -2, 2, 4}},
      {pow(b, 2), Float32, {4}, {4, 4, 4, 16}},
      {pow(b, 3), Float32, {4}, {8, -8, 8, 64}},
      {pow(b, 0.5), Float32, {4}, {1.414214, kNan, 1.414214, 2}},
      {pow(b, -0.5), Float32, {4}, {0.7071068, kNan, 0.7071068, 0.5}},
      {pow(b, -1), Float32, {4}, {0.5, -0.5, 0.5, 0.25}},
      {pow(b, -2), Float32, {4}, {0.25, 0.25, 0.25, 0.0625}},
      {pow(b, 1.5), Float32, {4}, {2.828427, kNan, 2.828427, 8}},
      {pow(2, b), Float32, {4}, {4, 0.25, 4, 16}},
  });
}

TEST(Elementwise, NanAndTheInfinities) {
  const Tensor x = input_of({kNan, kInf, -kInf, -0.0, 3e30}, {5});
  const Tensor y = input_of({kInf, kInf, -kInf, 0, 4e30}, {5});
  expect_known({
      {isnan(x), Bool, {5}, {1, 0, 0, 0, 0}},
      {isinf(x), Bool, {5}, {0, 1, 1, 0, 0}},
      {isfinite(x), Bool, {5}, {0, 0, 0, 1, 1}},
      {signbit(x), Bool, {5}, {0, 0, 1, 1, 0}},
      {sign(x), Float32, {5}, {0, 1, -1, 0, 1}},
      {nan_to_num(x), Float32, {5}, {0, 3.402823e38, -3.402823e38, 0, 3e30}},
      {hypot(x, y), Float32, {5}, {kInf, kInf, kInf, 0, 5e30}},
      {logaddexp(x, y), Float32, {5}, {kNan, kInf, -kInf, 0.6931472, 4e30}},
      {maximum(x, y), Float32, {5}, {kNan, kInf, -kInf, 0, 4e30}},
      {isclose(x, y), Bool, {5}, {0, 1, 1, 1, 0}},
      {nan_to_num(x, 1, kInf, -2), Float32, {5}, {1, kInf, -2, 0, 3e30}},
      {nan_to_num(x.to(Float16)), Float16, {5}, {0, 65504, -65504, 0, 65504}},
      {clamp(x, -1, 1), Float32, {5}, {kNan, 1, -1, 0, 1}},
      {copysign(1, x), Float32, {5}, {1, 1, -1, -1, 1}},
      {x.to(Bool), Bool, {5}, {1, 1, 1, 0, 1}},
      {isclose(x, x, 0, 0, true), Bool, {5}, {1, 1, 1, 1, 1}},
      {isclose(x, y, 0.3, 0), Bool, {5}, {0, 1, 1, 1, 1}},
      {isclose(x, y, 0, 0.5e30), Bool, {5}, {0, 1, 1, 1, 0}},
  });
}

TEST(Elementwise, IntegersWrapAndRoundAsInPyTorch) {
  const Tensor a = input_of({-128, -7, 7, 127, 1}, {5}, Int8);
  const Tensor b = input_of({-1, 2, -2, 7, 8}, {5}, Int8);
  const Tensor u = input_of({0, 1, 255}, {3}, UInt8);
  expect_known({
      {a + b, Int8, {5}, {127, -5, 5, -122, 9}},
      {a * b, Int8, {5}, {-128, -14, -14, 121, 8}},
      {a / b, Float32, {5}, {128, -3.5, -3.5, 18.14286, 0.125}},
      {a % b, Int8, {5}, {0, 1, -1, 1, 1}},
      {a & b, Int8, {5}, {-128, 0, 6, 7, 0}},
      {a | b, Int8, {5}, {-1, -5, -1, 127, 9}},
      {a ^ b, Int8, {5}, {127, -5, -7, 120, 9}},
      {a << b, Int8, {5}, {0, -28, 0, -128, 0}},
      {a >> b, Int8, {5}, {-1, -2, 0, 0, 0}},
      {floor_divide(a, b), Int8, {5}, {-128, -4, -4, 18, 0}},
      {fmod(a, b), Int8, {5}, {0, -1, 1, 1, 1}},
      {pow(a, b), Int8, {5}, {0, 49, 0, 127, 1}},
      {trunc_divide(a, b), Int8, {5}, {-128, -3, -3, 18, 0}},
      {abs(a), Int8, {5}, {-128, 7, 7, 127, 1}},
      {~a, Int8, {5}, {127, 6, -8, -128, -2}},
      {-u, UInt8, {3}, {0, 255, 1}},
      {u - 2, UInt8, {3}, {254, 255, 253}},
      {sign(u), UInt8, {3}, {0, 1, 1}},
      {round(a), Int8, {5}, {-128, -7, 7, 127, 1}},
      {pow(a, 2), Int8, {5}, {0, 49, 49, 1, 1}},
      {(a > 0) + (b > 0), Bool, {5}, {0, 1, 1, 1, 1}},
  });
}

TEST(Elementwise, ComparedNumbersDoNotWrap) {
  const Tensor u = input_of({0, 1, 255}, {3}, UInt8);
  expect_known({
      {u == -1, Bool, {3}, {0, 0, 0}},
      {u < 256, Bool, {3}, {1, 1, 1}},
      {u << 256, UInt8, {3}, {0, 0, 0}},
  });
}

TEST(Elementwise, SixteenBitFloatsWorkInFloat32Inside) {
  const Tensor h = input_of({0.001, 0.3, 600}, {3}, Float16);
  const Tensor b = input_of({0.001, 0.3, 600}, {3}, BFloat16);
  expect_known({
      {h * 1e5, Float16, {3}, {100.0625, 30000, kInf}},
      {h / 1e5, Float16, {3}, {0, 2.980232e-06, 0.006000519}},
      {h * tensor(1e5), Float16, {3}, {100.0625, 30000, kInf}},
      {b * 0.7, BFloat16, {3}, {0.0006980896, 0.2109375, 420}},
      {b - 0.3, BFloat16, {3}, {-0.2988281, 0, 600}},
      {trunc_divide(b, 2.3447), BFloat16, {3}, {0, 0, 255}},
      {hypot(h, h), Float16, {3}, {0.001415253, 0.4243164, 848.5}},
      {logaddexp(b, b), BFloat16, {3}, {0.6953125, 0.9921875, 600}},
      {rsqrt(h), Float16, {3}, {31.60938, 1.825195, 0.04083252}},
      {h == 0.3, Bool, {3}, {0, 1, 0}},
  });
}

TEST(Elementwise, AssigningOperatorsRebindAndKeepTheDType) {
  const Tensor before = tensor({1.0f, 2.0f}, Float16);
  Tensor x = before;
  x += tensor({0.5, 0.25});
  x *= 2;
  EXPECT_THAT(x, testing::AllOf(HasDType(Float16), HasValues({3, 4.5})));
  EXPECT_THAT(before, HasValues({1, 2}));
}

TEST(Elementwise, WholeTensorsCompare) {
  const Tensor x = tensor({1.0f, 2.0f});
  EXPECT_TRUE(allclose(x, x + 1e-6));
  EXPECT_FALSE(allclose(x, x + 1e-3));
  const Tensor large = tensor({int64_t{1} << 53});
  EXPECT_TRUE(allclose(large, large, 0, 0));
  EXPECT_FALSE(allclose(large, large + 1, 0, 0));
  EXPECT_TRUE(array_equal(x, tensor({1, 2})));
  EXPECT_FALSE(array_equal(x, tensor({1, 3})));
  EXPECT_FALSE(array_equal(x, unsqueeze(x, 0)));
}

TEST(Bitcast, SharesMemoryAndAgreesWithTheCompiledForm) {
  for (const DType from : {UInt8, Int16, Float32, Int64}) {
    const Tensor x = random_input({3, 8}, from, {.low = 0, .high = 255, .special_share = 0.3});
    for (const DType to : {Int8, Int16, Int32, Int64}) {
      const Tensor view = bitcast(x, to);
      EXPECT_THAT(view, HasShape({3, 8 * size_of(from) / size_of(to)}));
      EXPECT_EQ(view.raw_data(), x.raw_data());
      EXPECT_THAT(bitcast(pending(x), to), IsIdenticalTo(view)) << from << " as " << to;
    }
  }
}

TEST(Bitcast, CopiesWhereStridesCannotExpressIt) {
  const Tensor bytes = input_of({9, 1, 2, 9, 3, 4}, {2, 3}, UInt8);
  expect_known({
      {bitcast(slice(bytes, 1, 1), Int16), Int16, {2, 1}, {0x0201, 0x0403}},
      {bitcast(transpose(bytes), Int16), Int16, {3, 1}, {0x0909, 0x0301, 0x0402}},
      {bitcast(tensor({true, true}), Int16), Int16, {1}, {0x0101}},
      {bitcast(tensor(1.0f), Int32), Int32, {}, {0x3f800000}},
  });
}

TEST(Creation, Patterns) {
  const Tensor m = input_of({1, 2, 3, 4, 5, 6}, {2, 3}, Int32);
  expect_known({
      {zeros({2}), Float32, {2}, {0, 0}},
      {ones({}, Bool), Bool, {}, {1}},
      {full({2}, 7), Int64, {2}, {7, 7}},
      {full({2, 0}, 1.5), Float32, {2, 0}, {}},
      {full_like(m, 2.9), Int32, {2, 3}, {2, 2, 2, 2, 2, 2}},
      {ones_like(m, BFloat16), BFloat16, {2, 3}, {1, 1, 1, 1, 1, 1}},
      {arange(3), Int64, {3}, {0, 1, 2}},
      {arange(2, 2), Int64, {0}, {}},
      {arange(5, -2, -3, Int8), Int8, {3}, {5, 2, -1}},
      {arange(0, 1, 0.3), Float32, {4}, {0, 0.3, 0.6, 0.9}},
      {linspace(-1, 2, 4), Float32, {4}, {-1, 0, 1, 2}},
      {linspace(3, 9, 1), Float32, {1}, {3}},
      {linspace(2.5, 10, 6, Int32), Int32, {6}, {2, 3, 5, 6, 8, 10}},
      {eye(2, 3), Float32, {2, 3}, {1, 0, 0, 0, 1, 0}},
      {tril(m), Int32, {2, 3}, {1, 0, 0, 4, 5, 0}},
      {tril(m, -1), Int32, {2, 3}, {0, 0, 0, 4, 0, 0}},
      {triu(m, 1), Int32, {2, 3}, {0, 2, 3, 0, 0, 6}},
      {one_hot(tensor({2, 0}), 3), Int64, {2, 3}, {0, 0, 1, 1, 0, 0}},
  });
}

TEST(Creation, ArangeIsExactOverTheWholeOfInt64) {
  constexpr int64_t kLowest = std::numeric_limits<int64_t>::lowest();
  constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();
  EXPECT_THAT(arange(kLowest, kHighest, kHighest).to_vector<int64_t>(),
              testing::ElementsAre(kLowest, -1, kHighest - 1));
}

TEST(Creation, CopiesFromContainers) {
  expect_known({
      {tensor(std::vector<float>{1, 2, 3, 4}, {2, 2}), Float32, {2, 2}, {1, 2, 3, 4}},
      {tensor(std::vector<bool>{true, false}), Bool, {2}, {1, 0}},
      {tensor(std::vector<int16_t>()), Int16, {0}, {}},
      {tensor({{1, 2, 3}, {4, 5, 6}}), Int32, {2, 3}, {1, 2, 3, 4, 5, 6}},
      {tensor(2.5), Float64, {}, {2.5}},
      {tensor({1, 2}, UInt8), UInt8, {2}, {1, 2}},
  });
}

TEST(Creation, FromBlobReadsInPlaceAndLetsGoOnce) {
  const std::vector<float> values{1, 2, 3};
  int releases = 0;
  const auto release = [&](void*) { ++releases; };
  Tensor view = flip(from_blob(&values[2], {2, 3}, {0, -1}, Float32, release), 1);
  EXPECT_EQ(view.raw_data(), values.data());
  EXPECT_THAT(view * 2, HasValues({2, 4, 6, 2, 4, 6}));
  EXPECT_EQ(releases, 0);
  view = Tensor();
  EXPECT_EQ(releases, 1);
  EXPECT_THAT([&] { from_blob(values.data(), {-3}, Float32, release); }, ThrowsError("negative"));
  EXPECT_EQ(releases, 2);
}

}  // namespace
}  // namespace frit::test
