#include "codegen/cpu/micro_kernel.h"

#include <algorithm>
#include <array>
#include <bit>
#include <ranges>

#include "codegen/kernel/point.h"
#include "codegen/math/elementwise.h"
#include "graph/ir/fail.h"
#include "schedule/cpu/contraction.h"

namespace frit::codegen::cpu {
namespace {

using schedule::AxisSet;
using schedule::has;

/// Prefetches this often keep memory evenly busy.
constexpr int64_t kPrefetchInterval = 16;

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

MicroKernel::MicroKernel(Frame& frame, const Stage& stage, const Region& block, Operand left,
                         Operand right)
    : frame_(frame),
      builder_(frame.builder()),
      stage_(stage),
      block_(block),
      left_(std::move(left)),
      right_(std::move(right)) {
  find_loops();
}

void MicroKernel::find_loops() {
  const std::vector<int> order = schedule::cpu::order_of_k(frame_.pipeline(), stage_);
  bool is_whole = false;
  for (const int axis : std::views::reverse(order)) {
    const Interval& interval = block_[axis];
    if (interval.most == 1 && (!loops_.empty() || axis != order.front())) {
      continue;
    }
    const std::optional<Dim> left = left_.location.address.stride(axis);
    const std::optional<Dim> right = right_.location.address.stride(axis);
    expect(left && right, "the operands of a contraction move evenly along K");
    KLoop loop{interval.length, interval.most, *left, *right};
    if (KLoop* inner = loops_.empty() ? nullptr : &loops_.back();
        is_whole && loop.left_stride == inner->left_stride * inner->most &&
        loop.right_stride == inner->right_stride * inner->most) {
      inner->length = loop.length * inner->most;
      inner->most *= loop.most;
    } else {
      loops_.push_back(std::move(loop));
    }
    is_whole = interval.is_whole;
  }
  std::ranges::reverse(loops_);
}

Value MicroKernel::offset_at(const Operand& operand, AxisSet axes, Value flat, int unit) const {
  std::vector<Value> at;
  std::ranges::transform(block_, std::back_inserter(at), &Interval::begin);
  const Index& address = operand.location.address;
  const int innermost = std::bit_width(axes) - 1;
  const std::optional<Dim> step = address.stride(innermost);
  bool is_even = step.has_value();
  Dim inner = 1;
  for (int axis = innermost; axis >= 0 && is_even; --axis) {
    if (has(axes, axis) && block_[axis].most != 1) {
      is_even = address.stride(axis) == *step * inner;
      inner *= block_[axis].most;
    }
  }
  if (is_even) {
    const Value length = flat_length(block_, axes);
    const std::optional<Scalar> known = length.constant();
    const int64_t granule = known ? known->to<int64_t>() : block_[innermost].granule;
    const bool may_pass = unit == 1 && (granule % stage_.contract().tile.rows != 0 ||
                                        !(known || std::has_single_bit(axes)));
    return Point(builder_, stage_, at).first_offset(operand.location) +
           (may_pass ? min(flat, length - 1) : flat) * *step;
  }
  for (int axis = innermost; axis >= 0; --axis) {
    if (has(axes, axis)) {
      const Interval& interval = block_[axis];
      const bool is_outermost = axis == std::countr_zero(axes);
      const Value digit = is_outermost ? flat : flat % interval.most;
      const int multiple = axis == innermost ? unit : 1;
      const bool may_pass = is_outermost ? unit == 1 : !interval.is_whole;
      at[axis] =
          at[axis] + (may_pass ? min(digit, (interval.length - 1) / multiple * multiple) : digit);
      flat = flat / interval.most;
    }
  }
  return Point(builder_, stage_, at).first_offset(operand.location);
}

int64_t MicroKernel::prefetches() const {
  int64_t count = std::max<int64_t>(size_hint(loops_.back().most) / kPrefetchInterval, 1);
  for (const KLoop& loop : std::span(loops_).first(loops_.size() - 1)) {
    count *= size_hint(loop.most);
  }
  return count;
}

void MicroKernel::walk(size_t level, Value left, Value right, const Prefetcher& prefetch,
                       const std::function<void(Value, Value)>& body) const {
  const KLoop& loop = loops_[level];
  const auto run = [&](Value begin, Value end) {
    builder_.loop(begin, end, 1, [&](Value k) {
      const Value left_here = left + k * loop.left_stride;
      const Value right_here = right + k * loop.right_stride;
      level + 1 == loops_.size() ? body(left_here, right_here)
                                 : walk(level + 1, left_here, right_here, prefetch, body);
    });
  };
  if (level + 1 < loops_.size() || !prefetch) {
    run(builder_.index(0), loop.length);
  } else if (provably_at_most(loop.most, 2 * kPrefetchInterval - 1)) {
    prefetch();
    run(builder_.index(0), loop.length);
  } else {
    builder_.loop(builder_.index(0), loop.length, kPrefetchInterval, [&](Value first) {
      prefetch();
      run(first, min(first + kPrefetchInterval, loop.length));
    });
  }
}

std::vector<Value> MicroKernel::sums(Value row, Value column, int vectors,
                                     const Prefetcher& prefetch) const {
  const schedule::RegisterTile& tile = stage_.contract().tile;
  const DType dtype = frame_.pipeline().value(stage_.value).dtype;
  std::vector<Value> rows(tile.rows);
  std::vector<Value> columns(vectors);
  for (int m = 0; m < tile.rows; ++m) {
    rows[m] = offset_at(left_, stage_.rows(), row + m, 1);
  }
  for (int n = 0; n < vectors; ++n) {
    columns[n] = offset_at(right_, stage_.columns(), column + n * tile.lanes, tile.lanes);
  }
  std::vector<Value> sums(tile.rows * vectors);
  std::ranges::generate(sums,
                        [&] { return builder_.variable(builder_.constant(0, dtype, tile.lanes)); });
  const auto load = [&](const Operand& operand, int lanes, Value offset) {
    const Value loaded =
        builder_.load(operand.location.buffer, {storage_type(operand.dtype), lanes}, offset);
    return operand.dtype == dtype
               ? loaded
               : emit_elementwise(graph::Op::Cast, operand.dtype, dtype, std::array{loaded});
  };
  walk(0, builder_.index(0), builder_.index(0), prefetch, [&](Value left_k, Value right_k) {
    std::vector<Value> right(vectors);
    for (int n = 0; n < vectors; ++n) {
      right[n] = load(right_, tile.lanes, columns[n] + right_k);
    }
    for (int m = 0; m < tile.rows; ++m) {
      const Value left = load(left_, 1, rows[m] + left_k);
      for (int n = 0; n < vectors; ++n) {
        const Value sum = sums[m * vectors + n];
        builder_.assign(sum, multiply_add(left, right[n], builder_.read(sum)));
      }
    }
  });
  return sums;
}

}  // namespace frit::codegen::cpu
