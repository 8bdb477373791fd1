// The layers of a language model that take quantized weights, or a cache.

#include <frit/frit.h>

#include <cmath>

#include "api/nn/block_formats.h"
#include "support/support.h"

namespace frit::test {
namespace {

/// Any two neighbouring bytes are a float16 below 2^-6, so the scales are finite wherever they lie.
Quantized weights(const api::BlockFormat& format, int64_t rows, int64_t columns) {
  const Shape shape{rows, columns / format.weights * format.bytes};
  const Tensor stored = random_input(shape, DType::UInt8, {.low = 0, .high = 255}) & 0xa3;
  eval(stored);
  return {stored, format.name};
}

TEST(Quantized, ProductsFollowTheDecodedWeights) {
  for (const api::BlockFormat& format : api::block_formats()) {
    const Quantized w = weights(format, 35, 512);
    const Tensor decoded = w.decode().to(DType::Float64);
    eval(decoded);
    const auto both = [&](const Tensor& x) { return std::pair(linear(x, w), linear_int8(x, w)); };
    for (const int rows : {1, 14}) {
      const Tensor x = random_input({rows, 512});
      const Tensor exact = linear(x.to(DType::Float64), decoded);
      // Each element of x is at most 2, and so is rounded by at most 2 / 254.
      const Tensor size = sum(abs(decoded), 1);
      const auto [in_floats, in_bytes] = compile(both)(x);
      EXPECT_LT(max(abs(in_floats - exact) / size).item<double>(), 1e-6) << format.name;
      EXPECT_LT(max(abs(in_bytes - exact) / size).item<double>(), 2.0 / 254 / 4) << format.name;
      EXPECT_THAT(both(x).second, IsCloseTo(in_bytes, 1e-4)) << format.name;
    }
  }
}

TEST(Quantized, RoundedActivationsKeepZerosAndShowWhatIsNotFinite) {
  const Quantized w = weights(api::block_formats()[0], 16, 64);
  EXPECT_THAT(max(abs(linear_int8(zeros({2, 64}), w))), HasValues({0}));
  for (const double bad : {NAN, INFINITY}) {
    const Tensor y = linear_int8(where(equal(arange(64), 40), bad, ones({64})), w);
    EXPECT_THAT(all(isnan(y)), HasValues({1}));
  }
}

TEST(Quantized, NamesWhatDoesNotFit) {
  const Tensor stored = zeros({4, 18}, DType::UInt8);
  EXPECT_THAT([&] { Quantized(stored, "Q3_K"); }, ThrowsError("Q3_K"));
  EXPECT_THAT([&] { Quantized(stored, "Q8_0"); }, ThrowsError("blocks of 34 bytes"));
  EXPECT_THAT([&] { linear_int8(ones({33}), Quantized(stored, "Q4_0")); },
              ThrowsError("[Out, In]"));
}

TEST(CachedAttention, ReadsOnlyTheGivenLength) {
  const Tensor query = random_input({4, 20, 16});
  const Tensor keys = random_input({2, 20, 16});
  const Tensor values = random_input({2, 20, 16});
  const Tensor whole = scaled_dot_product_attention(query, keys, values, {}, 0, true);
  const auto cached = [](const Tensor& x) { return pad(x, {0, 0, 0, 100}, NAN); };
  const auto attend = compile([&](const Tensor& q, const Dim& length) {
    return cached_attention(q, cached(keys), cached(values), length);
  });
  for (const int count : {1, 7, 20}) {
    EXPECT_THAT(attend(narrow(query, 1, 20 - count, count), Dim(20)),
                IsCloseTo(narrow(whole, 1, 20 - count, count), 1e-5));
  }
  for (const int length : {19, 121}) {
    EXPECT_THROW(attend(query, Dim(length)), Error);
  }
}

}  // namespace
}  // namespace frit::test
