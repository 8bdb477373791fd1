/// The gradient of a view is its transpose, which is made of views and sums, and never scatters.

#include <algorithm>
#include <cstdlib>

#include "graph/autodiff/rules.h"
#include "graph/ir/fail.h"
#include "graph/ir/shape.h"
#include "graph/symbolic/symbolic.h"

namespace frit::graph {
namespace {

/// Up to this many overlapping windows are added as separate terms, which need no division.
constexpr int kMostShiftedTerms = 16;

/// The length of an axis whose elements lie `stride` apart.
Dim spread_length(const Dim& count, int64_t stride) {
  return count + max(count - 1, 0) * (stride - 1);
}

NodeRef move_last_axis(const NodeRef& x, int place) {
  std::vector<int> order = first_axes(x->shape.rank());
  std::rotate(order.begin() + place, order.end() - 1, order.end());
  return permute(x, order);
}

NodeRef merge_with_next(const NodeRef& x, int axis) {
  Shape shape = x->shape;
  shape[axis] *= shape[axis + 1];
  shape.erase(shape.begin() + axis + 1);
  return reshape(x, shape);
}

/// Each window is cut into pieces of one stride. Piece n of window w then lands on piece w + n of
/// the result, so the sum has one shifted term for each n.
NodeRef add_shifted_pieces(const NodeRef& windows, int axis, int64_t stride, int64_t dilation,
                           int64_t reach) {
  const int64_t pieces = reach / stride + 1;
  const int within = axis + 1;
  const NodeRef whole = pad_axis(move_last_axis(windows, within), within,
                                 {0, pieces * stride - reach - 1, dilation - 1});
  const auto shifted = [&](int64_t piece) {
    return pad_axis(slice(whole, within, size(piece * stride), stride), axis,
                    {piece, pieces - 1 - piece});
  };
  Formula total = shifted(0);
  for (int64_t piece = 1; piece < pieces; ++piece) {
    total = total + shifted(piece);
  }
  return merge_with_next(total, axis);
}

/// Each position within a window gets a row. Rows that are written `dilation` longer than they are
/// read come out shifted against each other by just that much.
NodeRef add_skewed_rows(const NodeRef& windows, int axis, int64_t stride, int64_t dilation,
                        const Dim& covered) {
  const Dim taps = windows->shape.back();
  const NodeRef rows =
      pad_axis(move_last_axis(windows, axis), axis + 1, {0, taps * dilation, stride - 1});
  Shape skewed = rows->shape;
  skewed[axis + 1] = covered;
  const NodeRef run = slice(merge_with_next(rows, axis), axis, size(0), taps * covered);
  return reduce(Op::Add, reshape(run, skewed), {axis});
}

/// The cotangent goes between as many zeros as could lie on either side, and a slice of that puts
/// it in place. So a start that changes from run to run needs no new kernel.
NodeRef slice_gradient(const TapeEntry& entry, const NodeRef& cotangent) {
  const int axis = entry.result->attributes.axes[0];
  const int64_t stride = entry.result->attributes.steps[0];
  const Dim& extent = entry.operands[0]->shape[axis];
  const Dim room = extent - spread_length(cotangent->shape[axis], std::abs(stride));
  NodeRef spread = pad_axis(stride > 0 ? cotangent : flip(cotangent, axis), axis,
                            {room, room, std::abs(stride) - 1});
  if (room == 0) {
    return spread;
  }
  const NodeRef& start = entry.operands[1];
  const Dim last_start = stride > 0 ? room : extent - 1;
  // The start of an empty slice may lie anywhere.
  const Dim has_elements = min(cotangent->shape[axis], 1);
  if (const std::optional<Dim> known = known_value(*start)) {
    return slice(spread, axis, size((last_start - *known) * has_elements), extent);
  }
  return slice(spread, axis, (Formula(size(last_start)) - start) * size(has_elements), extent);
}

NodeRef window_gradient(const TapeEntry& entry, const NodeRef& cotangent) {
  const int axis = entry.result->attributes.axes[0];
  const int64_t stride = entry.result->attributes.steps[0];
  const int64_t dilation = entry.result->attributes.steps[1];
  const Shape& shape = cotangent->shape;
  const Dim covered = (shape[axis] - 1) * stride + (shape.back() - 1) * dilation + 1;
  return overlap_add(cotangent, axis, stride, dilation,
                     {0, entry.operands[0]->shape[axis] - covered});
}

NodeRef pad_gradient(const TapeEntry& entry, size_t operand, const NodeRef& cotangent) {
  const Shape& inner = entry.operands[0]->shape;
  const Attributes& attributes = entry.result->attributes;
  std::vector<Padding> added;
  std::vector<Padding> removed;
  for (int axis = 0; axis < inner.rank(); ++axis) {
    const Dim& before = attributes.offsets[axis];
    const int64_t stride = attributes.steps[axis];
    const Dim after = cotangent->shape[axis] - before - spread_length(inner[axis], stride);
    added.push_back({before, after, stride - 1});
    removed.push_back({-before, -after});
  }
  if (operand == 1) {
    return select(pad(filled(inner, DType::Bool, false), added, constant(true, DType::Bool)),
                  cotangent, 0);
  }
  NodeRef gradient = pad(cotangent, removed, constant(0, cotangent->dtype));
  for (int axis = 0; axis < inner.rank(); ++axis) {
    gradient = slice(gradient, axis, size(0), inner[axis], attributes.steps[axis]);
  }
  return gradient;
}

NodeRef concat_gradient(const TapeEntry& entry, size_t operand, const NodeRef& cotangent) {
  const int axis = entry.result->attributes.axes[0];
  Dim start = 0;
  for (size_t earlier = 0; earlier < operand; ++earlier) {
    start += entry.operands[earlier]->shape[axis];
  }
  return slice(cotangent, axis, size(start), entry.operands[operand]->shape[axis]);
}

NodeRef update_gradient(const TapeEntry& entry, size_t operand, const NodeRef& cotangent) {
  const Attributes& attributes = entry.result->attributes;
  const Shape& region = entry.operands[1]->shape;
  std::vector<Placement> placements;
  for (const int axis : attributes.axes) {
    const size_t place = placements.size();
    placements.push_back({axis, entry.operands[2 + place], attributes.steps[place]});
  }
  if (operand == 0) {
    return update(cotangent, filled(region, cotangent->dtype, 0), placements);
  }
  NodeRef gradient = cotangent;
  for (const auto& [axis, start, stride] : placements) {
    gradient = slice(gradient, axis, start, region[axis], stride);
  }
  return gradient;
}

NodeRef permute_gradient(const TapeEntry& entry, const NodeRef& cotangent) {
  const std::vector<int>& axes = entry.result->attributes.axes;
  std::vector<int> inverse(axes.size());
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    inverse[axes[axis]] = axis;
  }
  return permute(cotangent, inverse);
}

}  // namespace

NodeRef flip(const NodeRef& x, int axis) {
  return slice(x, axis, size(x->shape[axis] - 1), x->shape[axis], -1);
}

NodeRef pad_axis(const NodeRef& x, int axis, const Padding& padding, const Scalar& fill) {
  std::vector<Padding> each(x->shape.size());
  each[axis] = padding;
  return pad(x, each, constant(fill, x->dtype));
}

NodeRef overlap_add(const NodeRef& windows, int axis, int64_t stride, int64_t dilation,
                    const Padding& edges) {
  const Dim reach = (windows->shape.back() - 1) * dilation;
  const Dim covered = (windows->shape[axis] - 1) * stride + reach + 1;
  const NodeRef total = reach.is_constant() && reach / stride < kMostShiftedTerms
                            ? add_shifted_pieces(windows, axis, stride, dilation, reach)
                            : add_skewed_rows(windows, axis, stride, dilation, covered);
  return pad_axis(total, axis, {edges.before, edges.after + covered - total->shape[axis]});
}

NodeRef view_gradient(const TapeEntry& entry, size_t operand, const NodeRef& cotangent) {
  switch (entry.result->op) {
    case Op::Reshape:
      return reshape(cotangent, entry.operands[0]->shape);
    case Op::Permute:
      return permute_gradient(entry, cotangent);
    case Op::Slice:
      return slice_gradient(entry, cotangent);
    case Op::Window:
      return window_gradient(entry, cotangent);
    case Op::Pad:
      return pad_gradient(entry, operand, cotangent);
    case Op::Concat:
      return concat_gradient(entry, operand, cotangent);
    case Op::Update:
      return update_gradient(entry, operand, cotangent);
    default:  // it stretches its operand, if it changes anything
      return cotangent;
  }
}

}  // namespace frit::graph
