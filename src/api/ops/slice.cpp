/// Reading and replacing evenly spaced positions.

#include "api/nn/layer.h"
#include "api/ops/primitive.h"
#include "frit/ops/indexing.h"

namespace frit {
namespace {

struct Run {
  Dim start;
  Dim count;
  int64_t step = 1;
};

Dim from_front(const Dim& position, const Dim& extent) {
  const Dim is_negative = -min(max(position, -1), 0);
  return position + is_negative * extent;
}

void require_step(std::string_view op, int64_t step) {
  if (step == 0) {
    fail("{}: the step cannot be zero", op);
  }
}

/// A bound of a slice, counted from the front. It may lie outside the axis. One that lies outside
/// every axis is brought nearer, so that arithmetic on it cannot overflow.
Dim bound_of(const std::optional<Dim>& given, const Dim& extent, const Dim& otherwise) {
  if (!given) {
    return otherwise;
  }
  if (given->is_constant() && (*given > graph::kMaxBytes || *given < -graph::kMaxBytes)) {
    return *given > 0 ? extent : Dim(-1);
  }
  return from_front(*given, extent);
}

/// The positions of Python's `start:stop:step`. Each bound is clamped on one side only, so that the
/// symbolic counts of `x[1:]` and `x[:-1]` come out as the same expression.
Run clamped_run(std::string_view op, const Dim& extent, const std::optional<Dim>& start,
                const std::optional<Dim>& stop, int64_t step) {
  require_step(op, step);
  // A step that leaves every axis gives one position at most, and would overflow as a stride.
  const bool is_huge = step >= graph::kMaxBytes || step <= -graph::kMaxBytes;
  if (is_huge) {
    step = step > 0 ? 1 : -1;
  }
  const auto count_in = [&](const Dim& span) {
    return is_huge ? min(max(span, 0), 1) : (max(span, 0) - 1) / std::abs(step) + 1;
  };
  if (step > 0) {
    const Dim first = bound_of(start, extent, 0);
    const Dim end = min(bound_of(stop, extent, extent), extent);
    return {max(first, 0), count_in(min(end - first, end)), step};
  }
  // Going backward, the stop may lie one before the first element.
  const Dim last = extent - 1;
  const Dim first = bound_of(start, extent, last);
  const Dim end = max(bound_of(stop, extent, -1), -1);
  return {min(first, last), count_in(min(first - end, last - end)), step};
}

std::vector<Run> clamped_runs(std::string_view op, const Shape& shape, const Shape& starts,
                              const Shape& stops, const std::vector<int64_t>& steps) {
  if (starts.size() > shape.size() || stops.size() != starts.size() ||
      (!steps.empty() && steps.size() != starts.size())) {
    fail(
        "{}: the starts {}, stops {} and steps [{}] must be equally many, and at most one for "
        "each axis of {}",
        op, starts, stops, fmt::join(steps, ", "), shape);
  }
  std::vector<Run> runs(starts.size());
  for (size_t axis = 0; axis < runs.size(); ++axis) {
    runs[axis] =
        clamped_run(op, shape[axis], starts[axis], stops[axis], steps.empty() ? 1 : steps[axis]);
  }
  return runs;
}

/// The start of a run, counted from the front. All of the run's positions must exist.
Dim checked_start(std::string_view op, const Shape& shape, int axis, const Run& run) {
  require_step(op, run.step);
  const Dim& extent = shape[axis];
  Dim first = from_front(run.start, extent);
  if (!first.is_constant() || !extent.is_constant() || !run.count.is_constant()) {
    return first;  // The primitive checks it, if need be at each run.
  }
  bool fits = first >= 0 && first <= extent;
  if (fits && run.count > 0) {
    const Dim room = run.step > 0 ? extent - 1 - first : -first;
    fits = first < extent && run.count - 1 <= room / run.step;
  }
  if (!fits) {
    const std::string what = run.count == 1 ? fmt::format("index {} is", run.start)
                                            : fmt::format("{} positions from {} in steps of {} are",
                                                          run.count, run.start, run.step);
    throw IndexError(fmt::format("{}: {} out of range for axis {} of {}", op, what, axis, shape));
  }
  return first;
}

graph::NodeRef start_node(std::string_view op, const Tensor& start) {
  if (!is_integer(start.dtype()) || start.ndim() != 0) {
    fail("{}: the start is a 0-d integer tensor, not {} {}", op, start.dtype(), start.shape());
  }
  return api::node_as(start, DType::Int64);
}

void require_length(const Dim& length) {
  if (api::surely_less(length, 0)) {
    fail("narrow: the length cannot be negative, and is {}", length);
  }
}

constexpr std::string_view kUpdate = "slice_update";

/// The shape that `value` covers, whose size on the axis is its own.
Shape region_for(const Tensor& x, const Tensor& value, int axis) {
  Shape region = x.shape();
  const int value_axis = axis - (x.ndim() - value.ndim());
  region[axis] = value_axis < 0 ? Dim(1) : value.size(value_axis);
  return region;
}

Tensor updated(const Tensor& x, const Operand& value, const Shape& region,
               const std::vector<graph::Placement>& placements) {
  if (value.is_tensor()) {
    api::require_broadcast(kUpdate, "value", value.tensor(), region);
  }
  const graph::NodeRef values = graph::expand(api::fill_value(kUpdate, value, x.dtype()), region);
  return api::wrap(graph::update(api::node_of(x), values, placements));
}

}  // namespace

Tensor Tensor::operator[](int64_t index) const { return select(*this, 0, index); }
Tensor Tensor::operator[](const Dim& index) const { return select(*this, 0, index); }

Tensor detail::slice_axis(const Tensor& x, int axis, const std::optional<Dim>& start,
                          const std::optional<Dim>& stop, int64_t step) {
  axis = graph::normalize_axis("slice", axis, x.shape());
  const Run run = clamped_run("slice", x.size(axis), start, stop, step);
  return api::strided(x, axis, run.start, run.count, run.step);
}

Tensor slice(const Tensor& x, const Shape& starts, const Shape& stops,
             const std::vector<int64_t>& steps) {
  Tensor part = x;
  int axis = 0;
  for (const Run& run : clamped_runs("slice", x.shape(), starts, stops, steps)) {
    part = api::strided(part, axis++, run.start, run.count, run.step);
  }
  return part;
}

Tensor select(const Tensor& x, int axis, const Dim& index) {
  axis = graph::normalize_axis("select", axis, x.shape());
  const Dim position = checked_start("select", x.shape(), axis, {index, 1});
  return squeeze(api::strided(x, axis, position, 1), axis);
}

Tensor narrow(const Tensor& x, int axis, const Dim& start, const Dim& length) {
  axis = graph::normalize_axis("narrow", axis, x.shape());
  require_length(length);
  return api::strided(x, axis, checked_start("narrow", x.shape(), axis, {start, length}), length);
}

Tensor narrow(const Tensor& x, int axis, const Tensor& start, const Dim& length) {
  axis = graph::normalize_axis("narrow", axis, x.shape());
  require_length(length);
  return api::wrap(graph::slice(api::node_of(x), axis, start_node("narrow", start), length));
}

Tensor detail::update_axis(const Tensor& x, const Tensor& value, int axis, const Dim& start,
                           int64_t step) {
  axis = graph::normalize_axis(kUpdate, axis, x.shape());
  const Shape region = region_for(x, value, axis);
  const Dim first = checked_start(kUpdate, x.shape(), axis, {start, region[axis], step});
  return updated(x, value, region, {{axis, graph::size(first), step}});
}

Tensor slice_update(const Tensor& x, const Tensor& value, int axis, const Tensor& start,
                    int64_t step) {
  axis = graph::normalize_axis(kUpdate, axis, x.shape());
  require_step(kUpdate, step);
  return updated(x, value, region_for(x, value, axis), {{axis, start_node(kUpdate, start), step}});
}

Tensor slice_update(const Tensor& x, const Operand& value, const Shape& starts, const Shape& stops,
                    const std::vector<int64_t>& steps) {
  Shape region = x.shape();
  std::vector<graph::Placement> placements;
  for (const Run& run : clamped_runs(kUpdate, x.shape(), starts, stops, steps)) {
    const auto axis = static_cast<int>(placements.size());
    region[axis] = run.count;
    placements.push_back({axis, graph::size(run.start), run.step});
  }
  return updated(x, value, region, placements);
}

}  // namespace frit
