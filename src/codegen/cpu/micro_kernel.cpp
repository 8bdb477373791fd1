#include "codegen/cpu/micro_kernel.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "codegen/kernel/walker.h"
#include "schedule/cpu/contraction.h"

namespace frit::codegen::cpu {
namespace {

using schedule::AxisSet;
using schedule::has;

/// Prefetches this often keep memory evenly busy.
constexpr int64_t kPrefetchInterval = 16;
constexpr int kFewRegisterTiles = 4;

/// What the instruction for words of bfloat16 would give, if it kept subnormal numbers.
Value multiply_halves(Value a, Value b, Value sum) {
  const auto high = [](Value word) { return bitcast(word & -0x10000, DType::Float32); };
  const auto low = [](Value word) { return bitcast(word << 16, DType::Float32); };
  return fma(low(a), low(b), fma(high(a), high(b), sum));
}

schedule::Loops lanes_of(const Stage& stage, int result) {
  return result == 0
             ? schedule::Loops()
             : schedule::Loops{.vector_axis = static_cast<int>(std::bit_width(stage.columns())) - 1,
                               .lanes = stage.contract().tile.lanes};
}

}  // namespace

Value flat_length(const Region& region, AxisSet axes) {
  Value length = region[0].length.builder->index(1);
  Dim stride = 1;
  for (auto axis = static_cast<int>(region.size()) - 1; axis >= 0; --axis) {
    if (has(axes, axis)) {
      length = length + (region[axis].length - 1) * stride;
      stride *= region[axis].most;
    }
  }
  return length;
}

TileOperand::TileOperand(Frame& frame, const Stage& stage, int result)
    : nest(stage.part(stage.results[result], stage.all_axes())), locations(nest.body.size()) {
  nest.loops = lanes_of(stage, result);
  for (int step = 0; step < nest.body.size(); ++step) {
    const Expr& expr = nest.body[step];
    std::ranges::copy(expr.guard, std::back_inserter(indices));
    if (expr.kind == Expr::Kind::Load) {
      locations[step] = frame.locate(expr);
      locations[step].is_packed = frame.pipeline().value(expr.value).is_packed();
      indices.push_back(locations[step].address);
    } else {
      std::ranges::copy(expr.index, std::back_inserter(indices));
    }
  }
}

TileOperand::TileOperand(const Stage& stage, int result, const Location& panel)
    : nest(schedule::copy_of(kAbsent, stage.body[stage.results[result]].dtype, stage.extents)),
      locations{panel},
      indices{panel.address} {
  nest.loops = lanes_of(stage, result);
}

RegisterTiles::RegisterTiles(Frame& frame, const Stage& stage, const Region& block,
                             TileOperand left, TileOperand right)
    : frame_(frame),
      builder_(frame.builder()),
      stage_(stage),
      tile_(stage.contract().tile),
      block_(block),
      left_(std::move(left)),
      right_(std::move(right)),
      unrolled_(right_.nest.body.size() > 1 ? stage.loops.unrolled : 0) {
  std::ranges::transform(block_, std::back_inserter(start_), &Interval::begin);
  find_loops();
}

void RegisterTiles::find_loops() {
  const std::vector<int> order = schedule::cpu::order_of_k(frame_.pipeline(), stage_);
  const AxisSet apart = unrolled_ | (stage_.has_block_scales() ? ~stage_.block_axes() : 0);
  bool may_join = false;
  for (const int axis : std::views::reverse(order)) {
    const Interval& interval = block_[axis];
    if (interval.most == 1 && (!loops_.empty() || axis != order.front())) {
      continue;
    }
    const auto joins = [&](const Index& index) {
      const std::optional<Dim> step = index.stride(loops_.back().axis);
      return step && index.stride(axis) == *step * loops_.back().most;
    };
    if (may_join && !has(apart, axis) && std::ranges::all_of(left_.indices, joins) &&
        std::ranges::all_of(right_.indices, joins)) {
      loops_.back().length = interval.length * loops_.back().most;
      loops_.back().most *= interval.most;
    } else {
      loops_.push_back({axis, interval.length, interval.most});
    }
    may_join = interval.is_whole && !has(apart, axis);
  }
  std::ranges::reverse(loops_);
  // Few tiles of rows each have a larger share to fetch.
  interval_ =
      kPrefetchInterval / (stage_.points(stage_.rows()) <= kFewRegisterTiles * tile_.rows ? 4 : 1);
  for (fetching_ = loops_.size() - 1;
       fetching_ > 0 && (has(unrolled_, loops_[fetching_].axis) ||
                         provably_at_most(loops_[fetching_].most, interval_ / 2));
       --fetching_) {
    interval_ = std::max<int64_t>(interval_ / graph::upper_bound(loops_[fetching_].most), 1);
  }
}

RegisterTiles::Place RegisterTiles::moved(Place place, std::span<const Index> indices, AxisSet axes,
                                          Value flat, int unit) const {
  if (axes == 0) {
    return place;
  }
  const int innermost = std::bit_width(axes) - 1;
  const auto is_even = [&](const Index& index) {
    const std::optional<Dim> step = index.stride(innermost);
    bool holds = step.has_value();
    Dim inner = 1;
    for (int axis = innermost; axis >= 0 && holds; --axis) {
      if (has(axes, axis) && block_[axis].most != 1) {
        holds = index.stride(axis) == *step * inner;
        inner *= block_[axis].most;
      }
    }
    return holds;
  };
  if (!indices.empty() && std::ranges::all_of(indices, is_even)) {
    const Value length = flat_length(block_, axes);
    const std::optional<Scalar> known = length.constant();
    const int64_t granule = known ? known->to<int64_t>() : block_[innermost].granule;
    const bool may_pass =
        unit == 1 && (granule % tile_.rows != 0 || !(known || std::has_single_bit(axes)));
    place[innermost] = place[innermost] + (may_pass ? min(flat, length - 1) : flat);
    return place;
  }
  for (int axis = innermost; axis >= 0; --axis) {
    if (has(axes, axis)) {
      const Interval& interval = block_[axis];
      const bool is_outermost = axis == std::countr_zero(axes);
      const Value digit = is_outermost ? flat : flat % interval.most;
      const int multiple = axis == innermost ? unit : 1;
      const bool may_pass = is_outermost ? unit == 1 : !interval.is_whole;
      place[axis] = place[axis] +
                    (may_pass ? min(digit, (interval.length - 1) / multiple * multiple) : digit);
      flat = flat / interval.most;
    }
  }
  return place;
}

int64_t RegisterTiles::prefetches() const {
  int64_t count = std::max<int64_t>(size_hint(loops_[fetching_].most) / interval_, 1);
  for (const KLoop& loop : std::span(loops_).first(fetching_)) {
    count *= size_hint(loop.most);
  }
  return count;
}

void RegisterTiles::walk(size_t level, size_t end, const Place& place, const Visit& prefetch,
                         const Visit& body) const {
  if (level == end) {
    body(place);
    return;
  }
  const KLoop& loop = loops_[level];
  const auto at = [&](Value k) {
    Place inner = place;
    inner[loop.axis] = place[loop.axis] + k;
    return inner;
  };
  const auto enter = [&](Value k) { walk(level + 1, end, at(k), prefetch, body); };
  const bool fetches = prefetch && level == fetching_;
  if (fetches && !provably_at_most(loop.most, 2 * interval_ - 1)) {
    builder_.loop(builder_.index(0), loop.length, interval_, [&](Value first) {
      prefetch(at(first));
      builder_.loop(first, interval_ == 1 ? first + 1 : min(first + interval_, loop.length), 1,
                    enter);
    });
    return;
  }
  if (fetches) {
    prefetch(place);
  }
  walk_interval(loop.length, has(unrolled_, loop.axis), enter);
}

Point RegisterTiles::evaluate(const TileOperand& operand, Place place, const Place& along,
                              Value count, Value sum) const {
  const int first_k = std::countr_zero(stage_.reduced());
  std::copy(along.begin() + first_k, along.end(), place.begin() + first_k);
  Point point(builder_, operand.nest, place, count);
  for (int step = 0; step < operand.nest.body.size(); ++step) {
    if (operand.nest.body[step].kind == Expr::Kind::Sum) {
      point.set(step, sum);
      continue;
    }
    const Location& location = operand.locations[step];
    point.evaluate(step, location);
    if (location.is_packed && !operand.next_block.empty()) {
      const Value ahead = Point(builder_, stage_, operand.next_block).first_offset(location) -
                          Point(builder_, stage_, start_).first_offset(location);
      builder_.prefetch(location.buffer,
                        (point.first_offset(location) + ahead) * location.element_bytes);
    }
  }
  return point;
}

RegisterTiles::Visit RegisterTiles::with_next_rows(const Prefetcher& prefetch,
                                                   std::span<const Place> rows) const {
  const Location& left = left_.locations[0];
  // With more columns, the first to read a row pay little for waiting.
  const bool fetches_rows = stage_.rows() != 0 && left.is_far(frame_.target()) &&
                            left.address.stride(loops_.back().axis) == Dim(1) &&
                            stage_.points(stage_.columns()) <= kFewRegisterTiles * tile_.columns();
  if (!prefetch && !fetches_rows) {
    return nullptr;
  }
  return [&, rows, fetches_rows](const Place& along) {
    if (prefetch) {
      prefetch();
    }
    for (Place place : rows.first(fetches_rows ? rows.size() : 0)) {
      const int first_k = std::countr_zero(stage_.reduced());
      std::copy(along.begin() + first_k, along.end(), place.begin() + first_k);
      Value& row = place[std::bit_width(stage_.rows()) - 1];
      row = row + tile_.rows;
      builder_.prefetch(left.buffer,
                        Point(builder_, stage_, place).first_offset(left) * left.element_bytes);
    }
  };
}

std::vector<Value> RegisterTiles::zeros(size_t count, DType dtype) const {
  std::vector<Value> variables(count);
  std::ranges::generate(
      variables, [&] { return builder_.variable(builder_.constant(0, dtype, tile_.lanes)); });
  return variables;
}

void RegisterTiles::add_block(std::span<const Value> totals, std::span<const Value> sums, Value row,
                              Value column, const Place& along) const {
  TileOperand term(frame_, stage_, 2);
  const Expr last = term.nest.body[term.nest.results[0]];
  const int across = term.nest.loops.vector_axis;
  const auto vectors = std::ssize(sums) / tile_.rows;
  for (int n = 0; n < std::ssize(sums); ++n) {
    const Place place = moved(moved(start_, {}, stage_.rows(), row + n / vectors, 1), {},
                              stage_.columns(), column + n % vectors * tile_.lanes, tile_.lanes);
    const Value count = schedule::cpu::has_whole_vectors(stage_, tile_.lanes)
                            ? Value()
                            : builder_.index(stage_.extents[across]) - place[across];
    term.next_block = n < vectors ? right_.next_block : Place();
    const Point point = evaluate(term, place, along, count, builder_.read(sums[n]));
    const Value total = builder_.read(totals[n]);
    builder_.assign(totals[n], last.applies(graph::Op::Mul)
                                   ? multiply_add(term.nest, point[last.operands[0]],
                                                  point[last.operands[1]], total)
                                   : total + point.result());
  }
}

std::vector<Value> RegisterTiles::sums(Value row, Value column, int vectors,
                                       const Prefetcher& prefetch) const {
  std::vector<Place> rows(tile_.rows);
  std::vector<Place> columns(vectors);
  for (int m = 0; m < tile_.rows; ++m) {
    rows[m] = moved(start_, left_.indices, stage_.rows(), row + m, 1);
  }
  for (int n = 0; n < vectors; ++n) {
    columns[n] =
        moved(start_, right_.indices, stage_.columns(), column + n * tile_.lanes, tile_.lanes);
  }
  const Visit fetch = with_next_rows(prefetch, rows);
  const auto add_to = [&](std::span<const Value> sums, const Place& along, bool is_careful) {
    std::vector<Value> right(vectors);
    for (int n = 0; n < vectors; ++n) {
      right[n] = evaluate(right_, columns[n], along).result();
    }
    for (int m = 0; m < tile_.rows; ++m) {
      const Value left = evaluate(left_, rows[m], along).result();
      for (int n = 0; n < vectors; ++n) {
        const Value sum = builder_.read(sums[m * vectors + n]);
        builder_.assign(sums[m * vectors + n], is_careful
                                                   ? multiply_halves(left, right[n], sum)
                                                   : multiply_add(stage_, left, right[n], sum));
      }
    }
  };
  const auto multiply = [&](size_t level, const Place& from, DType dtype) {
    const std::vector<Value> sums = zeros(rows.size() * vectors, dtype);
    const auto run = [&](bool is_careful) {
      walk(level, loops_.size(), from, is_careful ? nullptr : fetch,
           [&](const Place& along) { add_to(sums, along, is_careful); });
    };
    if (stage_.micro_kernel.terms != 1 && is_floating(dtype)) {
      const Location at = frame_.locate(stage_.careful_if, {});
      const Value is_careful = builder_.load_invariant(at.buffer, {DType::Bool}, at.offset);
      builder_.when(is_careful, [&] { run(true); });
      builder_.when(~is_careful, [&] { run(false); });
    } else {
      run(false);
    }
    return sums;
  };
  const DType dtype = frame_.pipeline().value(stage_.value).dtype;
  if (!stage_.has_block_scales()) {
    return multiply(0, start_, dtype);
  }
  const std::vector<Value> totals = zeros(rows.size() * vectors, dtype);
  const size_t level = std::ranges::count_if(
      loops_, [&](const KLoop& loop) { return !has(stage_.block_axes(), loop.axis); });
  const DType of_block = std::ranges::find(stage_.body.exprs, Expr::Kind::Sum, &Expr::kind)->dtype;
  walk(0, level, start_, fetch, [&](const Place& along) {
    add_block(totals, multiply(level, along, of_block), row, column, along);
  });
  return totals;
}

void RegisterTiles::decode(Value column, int vectors) const {
  walk(0, loops_.size(), start_, nullptr, [&](const Place& along) {
    for (int n = 0; n < vectors; ++n) {
      const auto place_in = [&](const TileOperand& operand) {
        return moved(along, operand.indices, stage_.columns(), column + n * tile_.lanes,
                     tile_.lanes);
      };
      Point(builder_, left_.nest, place_in(left_))
          .store(left_.locations[0], evaluate(right_, place_in(right_), along).result());
    }
  });
}

}  // namespace frit::codegen::cpu
