#include "codegen/cpu/prefetch.h"

#include <algorithm>

namespace frit::codegen::cpu {
namespace {

/// About what arrives from memory while one request is under way.
constexpr int64_t kBytesAhead = 2 << 10;
/// The hardware takes much of a row this short to notice it.
constexpr int64_t kShortRow = 4 << 10;
/// A buffer of up to this many second caches is likely in the third, which keeps up with a walk.
constexpr int64_t kSharedCacheRatio = 12;
/// A result of this many second caches will have left the third before anything reads it.
constexpr int64_t kBeyondCachesRatio = 32;
/// A body that costs this much leaves the load units time to spare.
constexpr int kBusyCost = 12;
/// More requests in a row would wait for each other, and hold up the arithmetic.
constexpr int64_t kMostLinesAtOnce = 16;

}  // namespace

Dim prefetch_distance(const Location& location, const Rows& rows, const schedule::Target& target,
                      bool is_busy) {
  const Dim pitch = rows.axis == kAbsent ? Dim(0) : location.address.stride(rows.axis).value_or(0);
  const int64_t length = std::max<int64_t>(size_hint(rows.length), 1);
  const int64_t at_once = size_hint(rows.at_once);
  const int64_t row_bytes = length * location.element_bytes;
  const int64_t near_caches = target.has_distant_shared_cache ? 1 : kSharedCacheRatio;
  const bool is_distant = size_hint(location.slot_bytes) > near_caches * target.l2_bytes;
  const bool short_rows = size_hint(pitch) > length && row_bytes <= kShortRow;
  const bool several_rows = size_hint(pitch) > 0 && at_once > 1;
  if (location.is_far(target) && several_rows && row_bytes > 4 * kShortRow) {
    return kBytesAhead / 2;
  }
  if (location.is_far(target) && (short_rows || several_rows)) {
    return max(schedule::ceil_divide(kShortRow, rows.length * location.element_bytes),
               rows.at_once) *
           pitch * location.element_bytes;
  }
  return is_distant && (is_busy || target.has_distant_shared_cache) ? kBytesAhead : 0;
}

bool should_bypass_caches(Frame& frame, const LoopNest& nest, const Location& destination) {
  const bool is_in_place = std::ranges::any_of(nest.body.exprs, [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load &&
           frame.locate(expr.value, expr.index).buffer == destination.buffer;
  });
  // Each store fills whole lines, and each row starts on one if the first does.
  const int64_t line = schedule::kAlignment / std::max<int64_t>(destination.element_bytes, 1);
  const bool fills_lines =
      nest.loops.transposed_axis == kAbsent && nest.loops.lanes * 2 >= line &&
      std::ranges::all_of(destination.address.terms(), [&](const Index::Term& term) {
        return term.coefficient == 1 || term.coefficient % line == 0;
      });
  return graph::lower_bound(destination.slot_bytes) >=
             kBeyondCachesRatio * frame.target().l2_bytes &&
         fills_lines && !is_in_place;
}

void prefetch_run(const Location& location, Value offset, int64_t elements, const Dim& ahead) {
  const bool is_gathered = (location.address.axes() & schedule::kAnyLoaded) != 0;
  for (int64_t done = 0; done < elements * location.element_bytes; done += schedule::kAlignment) {
    offset.builder->prefetch(location.buffer, offset * location.element_bytes + (ahead + done),
                             is_gathered);
  }
}

std::vector<Prefetch> prefetches_of(const Work& work) {
  Frame& frame = work.frame;
  const schedule::Cluster& cluster = work.cluster;
  const auto group = std::span(cluster.members).subspan(work.section.first, work.section.count);
  const std::span<const Stage> stages = frame.pipeline().stages();
  const auto cost_of = [&](const schedule::Member& each) {
    return stages[each.stage].loops.cost_per_point * stages[each.stage].points();
  };
  const schedule::Member& member = *std::ranges::max_element(group, {}, cost_of);
  const Stage& busy = stages[member.stage];
  const auto advancing = std::find_if(cluster.axes.rbegin(), cluster.axes.rend(),
                                      std::mem_fn(&schedule::TileAxis::is_cut));
  const auto along = std::ranges::find(member.spans, cluster.axes.rend() - advancing - 1,
                                       &schedule::Span::tile_axis);
  if (&*std::ranges::max_element(cluster.members, {}, cost_of) != &member ||
      cluster.members.size() == group.size() || busy.body.arithmetic_cost() < kBusyCost ||
      busy.loops.lanes == 1 || advancing == cluster.axes.rend() || along == member.spans.end()) {
    return {};
  }
  std::vector<Prefetch> prefetches;
  const auto add = [&](const Location& location, bool next_tile) {
    const std::optional<Dim> stride =
        location.address.stride(static_cast<int>(along - member.spans.begin()));
    const bool is_new = std::ranges::none_of(prefetches, [&](const Prefetch& known) {
      return known.location.buffer == location.buffer;
    });
    if (is_new && location.is_far(frame.target()) && stride.value_or(0) != 0 &&
        location.address.is_affine() && (location.address.axes() & schedule::kAnyLoaded) == 0 &&
        location.address.stride(busy.loops.vector_axis) == Dim(1)) {
      prefetches.push_back(
          {location, next_tile ? *stride * advancing->size * location.element_bytes : Dim(0)});
    }
  };
  for (const schedule::Member& other : cluster.members) {
    const Stage& stage = stages[other.stage];
    if (stage.extents != busy.extents) {
      continue;
    }
    for (const Expr& expr : stage.body.exprs) {
      if (expr.kind == Expr::Kind::Load && expr.terms == 1 && frame.has_slot(expr.value)) {
        add(frame.locate_in_slot(expr.value, expr.index), &other <= &group.back());
      }
    }
    if (&other > &group.back() && stage.is<schedule::Map>() && other.home == schedule::Home::Slot) {
      const Location destination = frame.locate_in_slot(stage.value, stage.destination());
      if (graph::lower_bound(destination.slot_bytes) <
          kBeyondCachesRatio * frame.target().l2_bytes) {
        add(destination, false);
      }
    }
  }
  return prefetches;
}

void issue_prefetches(std::span<const Prefetch> prefetches, std::span<const Point> points) {
  for (const auto& [location, ahead] : prefetches) {
    prefetch_run(location, points[0].first_offset(location), std::ssize(points) * points[0].lanes(),
                 ahead);
  }
}

PanelPrefetch::PanelPrefetch(Frame& frame, const Stage& contraction, const Region& block,
                             const std::vector<Value>& next, int64_t shares) {
  const LoopNest operand = contraction.operand(1);
  const Expr& load = *std::ranges::max_element(operand.body.exprs, {}, [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load ? operand.points(expr.axes) : 0;
  });
  if (load.kind == Expr::Kind::Load && (load.axes & contraction.reduced()) != 0) {
    location_ = frame.locate(load);
    // A model has many operands, so even a small one comes from beyond the core's caches.
    if (size_hint(location_.slot_bytes) > 2 * frame.target().l1_bytes &&
        (location_.address.axes() & schedule::kAnyLoaded) == 0) {
      measure(frame, contraction, load, block);
    }
  }
  if (runs_ != 0) {
    first_ = Point(frame.builder(), operand, next).first_offset(location_);
    lines_in_a_share_ = std::min(schedule::ceil_divide(runs_ * lines_, shares), kMostLinesAtOnce);
    fetched_ = frame.builder().variable(frame.builder().index(0));
  }
}

void PanelPrefetch::measure(Frame& frame, const Stage& contraction, const Expr& load,
                            const Region& block) {
  const auto length_of = [&](int axis) {
    const int64_t most = graph::upper_bound(block[axis].most);
    return most <= contraction.contract().tile.k_block ? most : size_hint(block[axis].most);
  };
  int64_t run = 1;
  if (frame.pipeline().value(load.value).is_packed()) {
    const int lanes = contraction.contract().tile.lanes;
    pitch_ = run = lanes;
    runs_ = 1;
    for (int axis = 0; axis < contraction.rank(); ++axis) {
      const bool is_term = schedule::has(contraction.reduced() & load.axes, axis);
      pitch_ *= is_term ? contraction.extents[axis] : Dim(1);
      run *= is_term ? length_of(axis) : 1;
      runs_ *= schedule::has(contraction.columns(), axis) ? length_of(axis) : 1;
    }
    runs_ = schedule::ceil_divide(runs_, lanes);
  } else if (location_.address.is_affine()) {
    runs_ = 1;
    for (const auto& [axis, extent, stride] :
         schedule::access_at(frame.pipeline(), contraction, load.value, location_.address).axes) {
      const int64_t step = size_hint(stride);
      if (runs_ == 1 && step > 0 && (step - run) * location_.element_bytes < schedule::kAlignment) {
        run += (length_of(axis) - 1) * step;
      } else if (length_of(axis) > runs_) {
        runs_ = length_of(axis);
        pitch_ = stride;
      }
    }
  }
  lines_ = schedule::ceil_divide(run * location_.element_bytes, schedule::kAlignment);
}

void PanelPrefetch::fetch() const {
  Builder& builder = *first_.builder;
  const Value begin = builder.read(fetched_);
  const Value end = min(begin + lines_in_a_share_, runs_ * lines_);
  builder.assign(fetched_, end);
  builder.loop(begin, end, 1, [&](Value line) {
    const Value run = line / lines_;
    builder.prefetch(location_.buffer, (first_ + run * pitch_) * location_.element_bytes +
                                           (line - run * lines_) * schedule::kAlignment);
  });
}

}  // namespace frit::codegen::cpu
