// Dependencies, slots and the arena.

#include <frit/frit.h>

#include "graph/ir/shape.h"
#include "schedule/memory/arena.h"
#include "support/dice.h"
#include "support/schedules.h"
#include "support/support.h"

namespace frit::test {
namespace {

using schedule::Dependency;
using schedule::Lifetime;
using schedule::Schedule;
using testing::ElementsAre;
using testing::Field;

std::vector<Dependency> last_dependencies(const Schedule& schedule) {
  return dependencies_of(schedule.pipeline,
                         schedule.pipeline.stage(schedule.pipeline.order().back()));
}

TEST(Dependencies, EqualAccessesHaveOneCanonicalForm) {
  const Tensor x = placeholder({6, 1, 20});
  const auto form_of = [](const Tensor& y) {
    return last_dependencies(schedule_of({y}))[0].canonical_form();
  };
  EXPECT_THAT(form_of(x + 1), ElementsAre(std::pair(120, 1)));
  EXPECT_EQ(form_of(reshape(x, {2, 3, 4, 5}) + 1), form_of(x + 1));
  EXPECT_THAT(form_of(slice(x, 2, 0, 8) + 1), ElementsAre(std::pair(8, 1), std::pair(6, 20)));
}

TEST(Dependencies, AGatherMayReadAnywhereButCountsWhatItMoves) {
  const std::vector<Dependency> all = last_dependencies(
      schedule_of({embedding(placeholder({10}, DType::Int64), placeholder({5000, 64}))}));
  const auto is = [](Dependency::Kind kind) { return Field(&Dependency::kind, kind); };
  ASSERT_THAT(all, ElementsAre(is(Dependency::Kind::Indexed), is(Dependency::Kind::WholeBuffer),
                               is(Dependency::Kind::Indexed)));
  EXPECT_EQ(all[0].bytes(), 10 * 8);
  EXPECT_EQ(all[1].bytes(), 10 * 64 * 4);
}

TEST(Plan, WhatOnlyAddsMemoryWaitsUntilItIsNeeded) {
  constexpr int64_t kSize = 1 << 16;
  const auto stored = [] { return contiguous(placeholder({kSize}) * 2); };
  const std::vector early{stored(), stored(), stored(), stored()};
  Tensor y = placeholder({});
  for (const Tensor& each : early) {
    y = max(each + y) + y;
  }
  EXPECT_LT(schedule_of({y}).plan.arena_bytes, 2 * kSize * 4);
}

TEST(Plan, AnUpdateOfADeadValueCostsTheBytesWritten) {
  Tensor cache = zeros({1024, 256}) + 1;
  eval(cache);
  cache = slice_update(cache, placeholder({1, 256}), 0, placeholder({}, DType::Int64));
  const Schedule schedule = schedule_of({cache});
  ASSERT_EQ(schedule.clusters.size(), 1);
  EXPECT_LT(schedule.clusters[0].estimate.bytes, 3 * 256 * 4);
  const Dependency ordering = last_dependencies(schedule).back();
  EXPECT_EQ(ordering.kind, Dependency::Kind::Ordering);
  EXPECT_EQ(ordering.bytes(), 0);
  const schedule::Slot& slot = schedule.plan.slots[schedule.plan.slot_of[ordering.value]];
  EXPECT_NE(slot.input, schedule::kAbsent);
  EXPECT_EQ(slot.output, 0);
}

TEST(Plan, AScatterDoesNotOverwriteItsOwnClampedIndices) {
  const Tensor base = contiguous(tensor(std::vector<int64_t>{0, 1, 2, 3, 4, -1}) + 1);
  const Tensor y = scatter(base, 0, clamp(base, 0, 5), arange(6) + 10);
  EXPECT_THAT(y, IsIdenticalTo(tensor(std::vector<int64_t>{15, 10, 11, 12, 13, 14})));
}

TEST(Plan, AChainOfBuffersTakesTurnsInTwoPlaces) {
  Tensor x = placeholder({256, 256});
  for (int step = 0; step < 9; ++step) {
    x = contiguous(flip(x, 0) + 1);
  }
  const Schedule schedule = schedule_of({x});
  EXPECT_EQ(temporary_bytes(schedule), 8 * 256 * 256 * 4);
  EXPECT_EQ(schedule.plan.arena_bytes, 2 * 256 * 256 * 4);
  EXPECT_EQ(schedule.plan.lower_bound, schedule.plan.arena_bytes);
}

TEST(Plan, AClusterEstimatesItsBytesAndFlops) {
  const schedule::Estimate sum =
      schedule_of({placeholder({1 << 20}) + placeholder({1 << 20})}).clusters[0].estimate;
  EXPECT_NEAR(sum.bytes, 12 << 20, 1);
  EXPECT_NEAR(sum.flops, 1 << 20, 1);
  EXPECT_NEAR(schedule_of({matmul(placeholder({500, 333}), placeholder({333, 777}))})
                  .clusters[0]
                  .estimate.flops,
              2.0 * 500 * 333 * 777, 1);
}

TEST(Arena, PiecesThatAreLiveTogetherNeverOverlap) {
  Dice dice(1);
  std::vector<Lifetime> pieces(300);
  for (Lifetime& piece : pieces) {
    piece = {dice.between(1, 5000), static_cast<int>(dice.between(0, 100))};
    piece.last = piece.first + static_cast<int>(dice.between(0, 12));
  }
  const schedule::ArenaLayout layout = schedule::assign_offsets(pieces);
  EXPECT_GE(layout.bytes, layout.lower_bound);
  EXPECT_LT(layout.bytes, layout.lower_bound * 3 / 2);
  for (size_t a = 0; a < pieces.size(); ++a) {
    EXPECT_EQ(layout.offsets[a] % 64, 0);
    EXPECT_LE(layout.offsets[a] + pieces[a].bytes, layout.bytes);
    for (size_t b = 0; b < a; ++b) {
      const bool together = pieces[a].first <= pieces[b].last && pieces[b].first <= pieces[a].last;
      const bool overlap = layout.offsets[a] < layout.offsets[b] + pieces[b].bytes &&
                           layout.offsets[b] < layout.offsets[a] + pieces[a].bytes;
      ASSERT_FALSE(together && overlap) << a << " and " << b;
    }
  }
}

TEST(Arena, VeryManyPiecesMayBeLiveTogether) {
  constexpr int kPieces = 50'000;
  std::vector<Lifetime> pieces(kPieces);
  for (int piece = 0; piece < kPieces; ++piece) {
    pieces[piece] = {64, piece, kPieces + piece};
  }
  const schedule::ArenaLayout layout = schedule::assign_offsets(pieces);
  EXPECT_EQ(layout.lower_bound, 64 * kPieces);
  EXPECT_EQ(layout.bytes, layout.lower_bound);
}

TEST(Arena, ATotalThatOverflowsThrows) {
  const std::vector<Lifetime> pieces(100, {graph::kMaxBytes, 0, 1});
  EXPECT_THAT([&] { schedule::assign_offsets(pieces); }, ThrowsError("temporaries"));
}

}  // namespace
}  // namespace frit::test
