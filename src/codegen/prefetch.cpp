#include "codegen/prefetch.h"

#include <algorithm>

namespace frit::codegen {
namespace {

/// About what arrives from memory while one request is under way.
constexpr int64_t kStreamAhead = 2 << 10;
/// The hardware takes much of a row this short to notice it.
constexpr int64_t kShortRow = 4 << 10;
/// A buffer of up to this many second caches is likely in the third, which keeps up with a stream.
constexpr int64_t kSharedCacheRatio = 12;
/// A result of this many second caches will have left the third before anything reads it.
constexpr int64_t kBeyondCachesRatio = 32;
/// A body that costs this much leaves the load units time to spare.
constexpr int kBusyCost = 12;

}  // namespace

int64_t prefetch_distance(const Location& location, const Rows& rows,
                          const schedule::Target& target) {
  const int64_t pitch =
      rows.axis == kAbsent ? 0 : location.address.stride(rows.axis).value_or(0).value();
  const int64_t row_bytes = rows.length * location.element_bytes;
  const bool is_in_memory = location.slot_bytes > kSharedCacheRatio * target.l2_bytes;
  const bool short_rows = pitch > rows.length && row_bytes <= kShortRow;
  const bool several_rows = pitch > 0 && rows.at_once > 1;
  if (location.is_far(target) && several_rows && row_bytes > 4 * kShortRow) {
    return kStreamAhead / 2;
  }
  if (location.is_far(target) && (short_rows || several_rows)) {
    return std::max(schedule::ceil_divide(kShortRow, row_bytes), rows.at_once) * pitch *
           location.element_bytes;
  }
  return is_in_memory ? kStreamAhead : 0;
}

bool should_stream(Frame& frame, const Stage& stage, const Location& destination) {
  const bool is_in_place = std::ranges::any_of(stage.body.exprs, [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load &&
           frame.locate(expr.value, expr.index).buffer == destination.buffer;
  });
  // Each store fills whole lines, and each row starts on one if the first does.
  const int64_t line = schedule::kAlignment / std::max<int64_t>(destination.element_bytes, 1);
  const bool fills_lines =
      stage.loops.transposed_axis == kAbsent && stage.loops.lanes * 2 >= line &&
      std::ranges::all_of(destination.address.terms(), [&](const Index::Term& term) {
        return term.coefficient == 1 || term.coefficient % line == 0;
      });
  return destination.slot_bytes >= kBeyondCachesRatio * frame.target().l2_bytes && fills_lines &&
         !is_in_place;
}

void prefetch_run(const Location& location, Value offset, int64_t elements, int64_t ahead) {
  for (int64_t done = 0; done < elements * location.element_bytes; done += schedule::kAlignment) {
    offset.builder->prefetch(location.buffer, offset * location.element_bytes + (ahead + done));
  }
}

std::vector<Errand> errands_of(Frame& frame, const schedule::Cluster& cluster,
                               const schedule::Member& member) {
  const std::vector<Stage>& stages = frame.pipeline().stages;
  const Stage& busy = stages[member.stage];
  const auto cost_of = [&](const schedule::Member& each) {
    return stages[each.stage].loops.cost_per_point * stages[each.stage].points();
  };
  const auto advancing = std::find_if(cluster.axes.rbegin(), cluster.axes.rend(),
                                      std::mem_fn(&schedule::TileAxis::is_cut));
  const auto along = std::ranges::find(member.spans, cluster.axes.rend() - advancing - 1,
                                       &schedule::Span::tile_axis);
  if (&*std::ranges::max_element(cluster.members, {}, cost_of) != &member ||
      cluster.members.size() == 1 || busy.body.arithmetic_cost() < kBusyCost ||
      busy.loops.lanes == 1 || advancing == cluster.axes.rend() || along == member.spans.end()) {
    return {};
  }
  std::vector<Errand> errands;
  const auto add = [&](const Location& location, bool next_tile) {
    const std::optional<Dim> stride =
        location.address.stride(static_cast<int>(along - member.spans.begin()));
    const bool is_new = std::ranges::none_of(
        errands, [&](const Errand& known) { return known.location.buffer == location.buffer; });
    if (is_new && location.is_far(frame.target()) && stride.value_or(0) != 0 &&
        location.address.is_affine() && (location.address.axes() & schedule::kAnyLoaded) == 0 &&
        location.address.stride(busy.loops.vector_axis) == Dim(1)) {
      errands.push_back(
          {location, next_tile ? stride->value() * advancing->size * location.element_bytes : 0});
    }
  };
  for (const schedule::Member& other : cluster.members) {
    const Stage& stage = stages[other.stage];
    if (stage.extents != busy.extents) {
      continue;
    }
    for (const Expr& expr : stage.body.exprs) {
      if (expr.kind == Expr::Kind::Load && frame.has_slot(expr.value)) {
        add(frame.locate_in_slot(expr.value, expr.index), &other <= &member);
      }
    }
    if (&other > &member && stage.kind == Stage::Kind::Map && other.home == schedule::Home::Slot) {
      const Location destination = frame.locate_in_slot(stage.value, stage.destination());
      if (destination.slot_bytes < kBeyondCachesRatio * frame.target().l2_bytes) {
        add(destination, false);
      }
    }
  }
  return errands;
}

Lookahead::Lookahead(Frame& frame, const Stage& operand, const Region& block, int axis) {
  for (const Expr& expr : operand.body.exprs) {
    const Location location =
        expr.kind == Expr::Kind::Load ? frame.locate(expr.value, expr.index) : Location{};
    const schedule::Dependency read =
        location.is_far(frame.target())
            ? schedule::access_at(frame.pipeline(), operand, expr.value, location.address)
            : schedule::Dependency{};
    if (read.kind != schedule::Dependency::Kind::Indexed || read.steps.size() < 2 ||
        read.steps[0].stride != 1 || block[axis].is_whole ||
        location.slot_bytes < 2 * frame.target().l2_bytes) {
      continue;
    }
    location_ = location;
    run_ = block[read.steps[0].axis].most;
    first_ = location.offset + read.offset;
    for (const auto& [each, extent, stride] : read.steps) {
      first_ = first_ + (block[each].begin + (each == axis ? block[each].most : 0)) * stride;
      if (stride != 1 && block[each].most > rows_) {
        rows_ = block[each].most;
        pitch_ = stride;
      }
    }
    return;
  }
}

void Lookahead::fetch(Value share, int64_t shares) const {
  if (rows_ == 0) {
    return;
  }
  Builder& builder = *first_.builder;
  const int64_t rows = schedule::ceil_divide(rows_, shares);
  const int64_t line = schedule::kAlignment / location_.element_bytes;
  builder.loop(share * rows, min(share * rows + rows, rows_), 1, [&](Value row) {
    builder.loop(builder.index(0), builder.index(run_), line,
                 [&](Value done) { prefetch_run(location_, first_ + row * pitch_ + done, 1); });
  });
}

}  // namespace frit::codegen
