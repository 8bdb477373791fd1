#include "schedule/lower/narrow_scatter.h"

#include <algorithm>

#include "graph/symbolic/symbolic.h"

namespace frit::schedule {
namespace {

using graph::GraphWriter;
using graph::Instruction;
using graph::Op;

/// The base may have so many times as many elements as there are points, and more than so many.
constexpr int64_t kSparseness = 4;
constexpr int64_t kSmallBase = 16 << 10;

/// The axis of the points whose positions this index is, if no other index varies along it.
std::optional<int> carried_axis(const GraphWriter& writer, std::span<const int> indices, int index,
                                const Shape& points) {
  const Instruction& view = writer[index];
  const Instruction& source = view.op == Op::Reshape ? writer[view.operands[0]] : view;
  for (int axis = 0; axis < points.rank() && source.op == Op::Iota; ++axis) {
    const auto varies = [&](int each) {
      const Shape& shape = writer[each].shape;
      const int own = axis - points.rank() + shape.rank();
      return own >= 0 && shape[own] != 1;
    };
    if (varies(index) && source.shape[0] == points[axis] &&
        std::ranges::count_if(indices, varies) == 1) {
      return axis;
    }
  }
  return std::nullopt;
}

int with_indices(GraphWriter& writer, Op op, Shape shape, std::vector<int> operands,
                 std::span<const int> indices, const graph::Attributes& attributes) {
  const DType dtype = writer[operands[0]].dtype;
  operands.insert(operands.end(), indices.begin(), indices.end());
  return writer.add(op, dtype, std::move(shape), std::move(operands), attributes);
}

/// The coordinates of the point that leads each point.
std::vector<int> leaders(GraphWriter& writer, const Instruction& scatter, const Shape& points) {
  const std::span indices = std::span(scatter.operands).subspan(2);
  std::vector<int> in_table(indices.begin(), indices.end());
  std::vector<int> coordinates(points.size(), -1);
  Shape table = scatter.shape;
  Shape meeting = points;
  for (size_t n = 0; n < indices.size(); ++n) {
    if (const std::optional<int> axis = carried_axis(writer, indices, indices[n], points)) {
      coordinates[*axis] = indices[n];
      in_table[n] = writer.size(0);
      table[n] = meeting[*axis] = 1;
    }
  }
  const bool wraps = scatter.attributes.wrap_negative;
  const int numbers = writer.add(Op::Reshape, DType::Int64, meeting,
                                 {writer.add(Op::Iota, DType::Int64, {meeting.numel()}, {})});
  const DType dtype = provably_at_most(meeting.numel(), INT32_MAX) ? DType::Int32 : DType::Int64;
  const int votes =
      with_indices(writer, Op::Scatter, table,
                   {writer.add(Op::Empty, dtype, table, {}), writer.cast(numbers, dtype)}, in_table,
                   {.combiner = Op::Store, .wrap_negative = wraps});
  int leader =
      with_indices(writer, Op::Gather, meeting, {votes}, in_table, {.wrap_negative = wraps});
  for (int axis = points.rank() - 1; axis >= 0; --axis) {
    if (coordinates[axis] < 0) {
      const int extent = writer.cast(writer.size(meeting[axis]), dtype);
      coordinates[axis] = writer.elementwise(Op::Fmod, {leader, extent});
      leader = writer.elementwise(Op::Div, {leader, extent});
    }
  }
  return coordinates;
}

}  // namespace

std::optional<int> scatter_without_widening(GraphWriter& writer, const Instruction& cast) {
  if (cast.op != Op::Cast || !graph::is_half(cast.dtype) ||
      writer[cast.operands[0]].op != Op::Scatter) {
    return std::nullopt;
  }
  const Instruction scatter = writer[cast.operands[0]];
  const int base = scatter.operands[0];
  const Shape points = writer[scatter.operands[1]].shape;
  const Dim elements = cast.shape.numel();
  if (scatter.attributes.combiner == Op::Store || provably_at_most(elements, kSmallBase) ||
      provably_at_most(elements / kSparseness + 1, points.numel())) {
    return std::nullopt;
  }
  const std::span indices = std::span(scatter.operands).subspan(2);
  const bool wraps = scatter.attributes.wrap_negative;
  const std::vector<int> leader = leaders(writer, scatter, points);
  const int touched =
      with_indices(writer, Op::Gather, points, {base}, indices, {.wrap_negative = wraps});
  const int sums = with_indices(writer, Op::Scatter, points, {touched, scatter.operands[1]}, leader,
                                {.combiner = scatter.attributes.combiner});
  const int values = with_indices(writer, Op::Gather, points, {sums}, leader, {});
  const bool was_narrow =
      writer[base].op == Op::Cast && writer[writer[base].operands[0]].dtype == cast.dtype;
  const int narrow = was_narrow ? writer[base].operands[0] : writer.cast(base, cast.dtype);
  return with_indices(writer, Op::Scatter, cast.shape, {narrow, writer.cast(values, cast.dtype)},
                      indices, {.combiner = Op::Store, .wrap_negative = wraps});
}

}  // namespace frit::schedule
