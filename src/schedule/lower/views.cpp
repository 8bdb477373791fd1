#include "schedule/lower/views.h"

#include <algorithm>

#include "graph/symbolic/symbolic.h"

namespace frit::schedule {
namespace {

void require(Source& source, const Index& condition) {
  const Range range = condition.range();
  source.reachable &= !graph::provably_at_most(range.high, -1);
  if (!graph::provably_at_most(0, range.low)) {
    source.conditions.push_back(condition);
  }
}

/// Reads element (position / step) of an axis, where that exists.
void place(Source& source, int axis, const Index& position, const Dim& extent, int64_t step) {
  source.reachable &= extent != 0;
  require(source, position);
  require(source, Index((extent - 1) * step) - position);
  require(source, position % step * -1);
  source.coordinates[axis] = extent == 1 ? Index() : position / step;
}

/// Groups of axes with the same number of elements on both sides are reshaped one by one, so that a
/// coordinate which a guard lets out of its range cannot carry into another group. Where symbols
/// hide that the numbers are the same, the last group takes all the rest.
Coordinates reshape_source(const Shape& to, const Shape& from, const Coordinates& coordinates) {
  Coordinates source;
  int next = 0;
  for (int axis = 0; axis < from.rank();) {
    Shape group{from[axis++]};
    Dim covered = 1;
    Index position;
    while (covered != group.numel() && (axis < from.rank() || next < to.rank())) {
      if (axis == from.rank() ||
          (next < to.rank() && graph::provably_at_most(covered, group.numel()))) {
        position = position * to[next] + (to[next] == 1 ? Index() : coordinates[next]);
        covered *= to[next++];
      } else {
        group.push_back(from[axis++]);
      }
    }
    std::ranges::move(unflatten(position, group), std::back_inserter(source));
  }
  return source;
}

}  // namespace

Coordinates broadcast_coordinates(const Coordinates& coordinates, const Shape& shape) {
  Coordinates source(coordinates.end() - shape.rank(), coordinates.end());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) {
      source[axis] = Index();
    }
  }
  return source;
}

Coordinates unflatten(const Index& position, const Shape& shape) {
  Coordinates coordinates(shape.size());
  Dim below = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1) {
      coordinates[axis] = axis == 0 ? position / below : position / below % shape[axis];
    }
    below *= shape[axis];
  }
  return coordinates;
}

Source view_source(const graph::Primitive& view, const Shape& from, const Coordinates& coordinates,
                   const Index& start) {
  const std::vector<int>& axes = view.attributes.axes;
  const std::vector<int64_t>& steps = view.attributes.steps;
  Source source{coordinates};
  switch (view.op) {
    case graph::Op::Reshape:
      return {reshape_source(view.shape, from, coordinates)};
    case graph::Op::Expand:
      return {broadcast_coordinates(coordinates, from)};
    case graph::Op::Permute:
      for (int axis = 0; axis < from.rank(); ++axis) {
        source.coordinates[axes[axis]] = coordinates[axis];
      }
      break;
    case graph::Op::Slice:
      source.coordinates[axes[0]] = start + coordinates[axes[0]] * steps[0];
      break;
    case graph::Op::Window:
      source.coordinates[axes[0]] = coordinates[axes[0]] * steps[0] + coordinates.back() * steps[1];
      source.coordinates.pop_back();
      break;
    case graph::Op::Pad:
      for (int axis = 0; axis < from.rank(); ++axis) {
        const Dim& offset = view.attributes.offsets[axis];
        if (offset != 0 || steps[axis] != 1 || from[axis] != view.shape[axis]) {
          place(source, axis, coordinates[axis] - offset, from[axis], steps[axis]);
        }
      }
      break;
    case graph::Op::Concat:
      place(source, axes[0], coordinates[axes[0]] - start, from[axes[0]], 1);
      break;
    default:
      break;
  }
  return source;
}

}  // namespace frit::schedule
