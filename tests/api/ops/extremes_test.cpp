// Sums that would saturate, and gradients at zeros and infinities.

#include <frit/frit.h>

#include <functional>

#include "support/support.h"

namespace frit::test {
namespace {

TEST(Scatter, SixteenBitsSumInFloat32) {
  constexpr int64_t kCount = 1024;
  // The larger table is sparse.
  for (const int64_t rows : {4, 9000}) {
    for (const DType dtype : {DType::BFloat16, DType::Float16}) {
      const Tensor table = ones({rows, 3}, dtype) * 64;
      const Tensor at = random_input({kCount}, DType::Int64, {.low = 2, .high = 2});
      const Tensor spread = expand(unsqueeze(at, 1), {kCount, 3});
      const Tensor small = full({kCount, 3}, 0.0078125, dtype);
      const auto picked = [&](const Tensor& x) { return sum(index_select(x, 0, at) * small); };
      for (const Tensor& y :
           {index_add(table, 0, at, small), scatter_add(table, 0, spread, small),
            index_put(table, {at - rows}, small, true), table + grad(picked)(table)}) {
        EXPECT_THAT(slice(y, 0, 1, 3), HasValues({64, 64, 64, 72, 72, 72}));
      }
      const Tensor some = random_input({50, 3}, DType::Int64, {.low = 0, .high = 3});
      EXPECT_THAT(scatter_reduce(random_input({rows, 3}, dtype), 0, some,
                                 random_input({50, 3}, dtype), ScatterReduce::Prod),
                  MatchesReference());
    }
  }
}

TEST(Gradient, OfAProductIsExactAtAnyOrderWhereZerosMeet) {
  using Function = std::function<Tensor(const Tensor&)>;
  const Tensor x = input_of({0, 5, 0, 0, 0}, {5});
  const Function running = [](const Tensor& t) { return cumprod(t, 0)[4]; };
  const Function scattered = [](const Tensor& t) {
    return scatter_reduce(ones({1}), 0, zeros({5}, DType::Int64), t, ScatterReduce::Prod)[0];
  };
  for (Function derivative : {running, scattered}) {
    for (const int position : {3, 0, 4}) {
      derivative = [=](const Tensor& t) { return grad(derivative)(t)[position]; };
    }
    EXPECT_THAT(grad(derivative)(x), HasValues({0, 0, 5, 0, 0}));
  }
}

TEST(Gradient, OfAPooledWindowOfInfinitiesGoesToAnElement) {
  const auto pooled = [](const Tensor& t) { return sum(max_pool1d(t, 3, 2, 1)); };
  EXPECT_THAT(grad(pooled)(full({1, 4}, -INFINITY)), HasValues({1, 1, 0, 0}));
}

}  // namespace
}  // namespace frit::test
