#include "schedule/debug/verify.h"

#include <algorithm>
#include <functional>

#include "frit/frit.h"
#include "schedule/backend.h"
#include "support/schedules.h"
#include "support/support.h"

namespace frit::test {
namespace {

using schedule::Schedule;
using testing::AllOf;
using testing::HasSubstr;

/// Schedules three layers with a fault added to one pass, and returns the verifier's complaint.
std::string complaint_about(std::string_view pass, const std::function<void(Schedule&)>& fault,
                            const schedule::Target& target = target_named()) {
  Tensor y = random_input({512, 512});
  for (int layer = 0; layer < 3; ++layer) {
    y = softmax(matmul(y, transpose(y)), -1);
  }
  Schedule schedule{.target = target, .graph = schedule_of({y}, target).graph};
  try {
    for (const schedule::Pass& each : backend_of(target).passes) {
      each.run(schedule);
      if (each.name == pass) {
        fault(schedule);
      }
      verify(each, schedule);
    }
  } catch (const InternalError& error) {
    return error.what();
  }
  return "";
}

void expect_caught(std::string_view pass, const std::string& reason,
                   const std::function<void(Schedule&)>& fault) {
  for (const schedule::Target& target : {target_named(), {.gpu = schedule::Gpu()}}) {
    EXPECT_THAT(complaint_about(pass, fault, target),
                AllOf(HasSubstr("after the pass " + std::string(pass)), HasSubstr(reason)));
  }
}

TEST(Verifier, AcceptsWhatThePassesMake) { EXPECT_EQ(complaint_about("", nullptr), ""); }

TEST(Verifier, NamesAPassThatRunsAStageTooEarly) {
  expect_caught("run_in_place", "before an operand is computed", [](Schedule& schedule) {
    std::vector<int> order = schedule.pipeline.order();
    std::swap(order[0], order[1]);
    schedule.pipeline.reorder(order);
  });
}

TEST(Verifier, NamesAPassThatReadsOutOfBounds) {
  expect_caught("refine_axes", "out of bounds", [](Schedule& schedule) {
    auto& steps = schedule.pipeline.edit_stage(schedule.pipeline.order().back()).body.exprs;
    schedule::Index& index =
        std::ranges::find(steps, schedule::Expr::Kind::Load, &schedule::Expr::kind)->index[0];
    index = index + 1;
  });
}

TEST(Verifier, NamesAPassThatLeavesANewStageUnfinished) {
  const auto extract = [](Schedule& schedule) {
    const int last = schedule.pipeline.order().back();
    const schedule::Stage& stage = schedule.pipeline.stage(last);
    return schedule.pipeline.extract_copy(last, stage.results[0], stage.loops.order);
  };
  expect_caught("choose_loops", "it has no loops", extract);
  expect_caught("choose_layouts", "it has no layout", [](Schedule& schedule) {
    const int last = schedule.pipeline.order().back();
    schedule.pipeline.extract(last, schedule.pipeline.stage(last).results[0]);
  });
}

TEST(Verifier, NamesAPassThatElidesWhatAnotherClusterReads) {
  expect_caught("fuse_clusters", "a tile of another cluster", [](Schedule& schedule) {
    schedule.clusters[0].members.back().home = schedule::Home::Tile;
  });
}

TEST(Verifier, NamesAPassThatOverlapsLiveSlots) {
  expect_caught("plan_buffers", "shares bytes of the arena", [](Schedule& schedule) {
    for (schedule::Slot& slot : schedule.plan.slots) {
      slot.arena_offset = slot.is_temporary() ? Dim(0) : slot.arena_offset;
    }
  });
}

}  // namespace
}  // namespace frit::test
