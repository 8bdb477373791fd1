// How contractions meet their operands, and what fuses around convolutions and attention.

#include <frit/frit.h>

#include <algorithm>

#include "support/schedules.h"
#include "support/support.h"

namespace frit::test {
namespace {

using schedule::Schedule;
using schedule::Stage;
using testing::ElementsAre;

/// Sums of these are exact in any order, so the reference allows no error at all.
Tensor whole(const Shape& shape, Striding striding = Striding::RowMajor) {
  return random_input(shape, DType::Float32, {.whole = true, .striding = striding});
}

std::vector<Stage> contractions_of(const Schedule& schedule) {
  std::vector<Stage> found;
  for (const int id : schedule.pipeline.order()) {
    if (schedule.pipeline.stage(id).is<schedule::Contract>()) {
      found.push_back(schedule.pipeline.stage(id));
    }
  }
  return found;
}

TEST(Contraction, ReadsOperandsInPlaceWhereTheyLieWell) {
  const auto in_place = [](const Tensor& y) {
    return contractions_of(schedule_of({y}))[0].contract().reads_in_place;
  };
  const Tensor x = placeholder({96, 300});
  EXPECT_THAT(in_place(matmul(x, placeholder({300, 32}))), ElementsAre(true, true));
  EXPECT_THAT(in_place(matmul(x, placeholder({300, 512}))), ElementsAre(true, false));
  EXPECT_THAT(in_place(matmul(x * 2, placeholder({300, 32}))), ElementsAre(false, true));
}

TEST(Contraction, NeverReadsPastTheEdgesOfItsOperands) {
  for (const Striding striding : kAllStridings) {
    for (const auto& [m, k, n] : {std::tuple(7, 700, 16), {49, 33, 80}, {13, 40, 147}}) {
      EXPECT_THAT(matmul(whole({m, k}, striding), whole({k, n})), MatchesReference());
      EXPECT_THAT(matmul(whole({m, k}), whole({k, n}, striding)), MatchesReference());
    }
  }
}

TEST(Contraction, ReadsATileWhoseRowsAReshapeCutsAcross) {
  const auto reshaped = [] { return reshape(matmul(whole({48, 16}), whole({16, 64})), {64, 48}); };
  EXPECT_THAT(matmul(reshaped(), whole({48, 64})), MatchesReference());
  EXPECT_THAT(matmul(whole({20, 64}), reshaped()), MatchesReference());
  const Tensor flat = flatten(matmul(whole({8, 32, 5, 16}), whole({8, 32, 16, 12})), 2, 3);
  EXPECT_THAT(matmul(whole({8, 6, 32}), slice(flat, 2, 0, 32)), MatchesReference());
}

TEST(Contraction, PacksEachGroupOfWeightsWithItsTermsJoined) {
  const Tensor y = conv1d(whole({2, 72, 96}), whole({80, 36, 5}), whole({80}), 3, 2, 1, 2);
  EXPECT_THAT(y, MatchesReference());
}

TEST(Contraction, PacksAheadWhatManyShortTilesWouldEachPack) {
  const auto attend = [](const Tensor& q, const Tensor& k) {
    return softmax(matmul(q, transpose(k, 0, 1)), -1);
  };
  const Schedule schedule = schedule_of({attend(placeholder({4096, 64}), placeholder({4099, 64}))});
  EXPECT_EQ(std::ranges::count(schedule.pipeline.values(), true, &schedule::ValueInfo::is_packed),
            1);
  EXPECT_THAT(attend(whole({400, 8}), whole({2051, 8})), MatchesReference());
}

TEST(Convolution, ChannelsGoLastSoThatNothingIsPackedForEachWindow) {
  const Tensor first = conv2d(placeholder({1, 3, 64, 64}), placeholder({32, 3, 3, 3}), {}, 2, 1);
  const Tensor y = conv2d(relu(first), placeholder({32, 32, 3, 3}), {}, 1, 1);
  for (const Stage& stage : contractions_of(schedule_of({mean(y, {2, 3})}))) {
    EXPECT_TRUE(stage.contract().reads_in_place[0]);
    EXPECT_EQ(stage.points(stage.columns()), 32);
  }
}

TEST(Convolution, FusesWithStridedWindowsThatFollow) {
  const auto block = [](const Tensor& x, const Tensor& widen, const Tensor& each) {
    return max_pool2d(conv2d(relu(conv2d(x, widen)), each, {}, 2, 1, 1, each.size(0)), 3, 2, 1);
  };
  const Tensor large =
      block(placeholder({1, 8, 448, 448}), placeholder({32, 8, 1, 1}), placeholder({32, 1, 3, 3}));
  constexpr int64_t kWidenedBytes = 32 * 448 * 448 * 4;
  EXPECT_LT(temporary_bytes(schedule_of({large})), kWidenedBytes / 2);
  EXPECT_THAT(block(whole({1, 5, 93, 101}), whole({17, 5, 1, 1}), whole({17, 1, 3, 3})),
              MatchesReference());
}

TEST(Convolution, DepthwiseWindowsSlideAtAnyStrideAndDilation) {
  struct Geometry {
    int64_t channels, width, taps, stride, dilation;
  };
  for (const auto [channels, width, taps, stride, dilation] : {Geometry{19, 31, 3, 1, 1},
                                                               {32, 9, 5, 1, 2},
                                                               {40, 45, 7, 2, 1},
                                                               {16, 50, 2, 3, 2},
                                                               {24, 301, 11, 1, 1}}) {
    SCOPED_TRACE(taps);
    const Tensor x = permute(whole({2, 12, width, channels}), {0, 3, 1, 2});
    const Tensor weight = permute(whole({3, taps, channels, 1}), {2, 3, 0, 1});
    EXPECT_THAT(conv2d(x, weight, {}, stride, taps / 2, dilation, channels), MatchesReference());
    EXPECT_THAT(conv_transpose2d(x, weight, {}, stride, 1, 0, channels, dilation),
                MatchesReference());
    EXPECT_THAT(avg_pool2d(x, {2, taps}, stride), MatchesReference());
  }
}

TEST(Convolution, AnOutlierReachesOnlyItsOwnWindows) {
  const Tensor identity = pad(reshape(eye(48), {48, 48, 1, 1}), {1, 1, 1, 1});
  const Tensor x = slice_update(full({1, 48, 24, 24}, 0.1F), 1e6F, {0, 0, 0, 1}, {1, 1, 1, 2});
  EXPECT_THAT(conv2d(x, identity, {}, 1, 1), IsIdenticalTo(x));
}

std::vector<Tensor> attention_backward(const std::function<Tensor(const Shape&)>& input,
                                       int64_t heads, int64_t length, int64_t width) {
  const Shape shape{heads, length, width};
  const Tensor q = input(shape);
  const Tensor k = input(shape);
  const Tensor g = input(shape);
  const Tensor scores = matmul(q, transpose(k, 1, 2));
  const Tensor is_earlier = arange(length) <= unsqueeze(arange(length), 1);
  const Tensor p = exp(where(is_earlier, scores, -INFINITY) - input({heads, length, 1}));
  const Tensor dp = matmul(g, transpose(input(shape), 1, 2));
  const Tensor ds = where(is_earlier, p * (dp - input({heads, length, 1})), 0);
  return {matmul(ds, k), matmul(transpose(ds, 1, 2), q), matmul(transpose(p, 1, 2), g)};
}

TEST(Attention, LongRowsNeedNoMemoryForTheirScores) {
  const auto input = [](const Shape& shape) { return placeholder(shape); };
  const Shape shape{12, 8192, 64};
  for (const char* cpu : {"x86-64-v3", "x86-64-v4"}) {
    const Tensor y = scaled_dot_product_attention(input(shape), input(shape), input(shape));
    EXPECT_LT(schedule_of({y}, target_named(cpu)).plan.arena_bytes, 64'000'000);
    const Schedule backward =
        schedule_of(attention_backward(input, 12, 8192, 64), target_named(cpu));
    EXPECT_LT(backward.plan.arena_bytes, 64'000'000);
    EXPECT_TRUE(backward.clusters.back().is_sequential);
    EXPECT_FALSE(backward.clusters.back().members.back().adds_if.empty());
  }
}

}  // namespace
}  // namespace frit::test
