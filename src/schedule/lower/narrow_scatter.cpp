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

/// A float32 table of sums, and the indices by which each point finds its own.
struct Sums {
  Shape shape;
  std::vector<int> indices;
};

/// Points that meet share a row. It is the number of one of them, or, in a run with more points
/// than places where they could meet, the number of that place.
Sums sums_for(GraphWriter& writer, const Instruction& scatter, const Shape& points) {
  const std::span indices = std::span(scatter.operands).subspan(2);
  std::vector<int> in_table(indices.begin(), indices.end());
  Shape table = scatter.shape;
  Shape meeting = points;
  Sums sums{{0}, {0}};
  for (size_t n = 0; n < indices.size(); ++n) {
    if (const std::optional<int> axis = carried_axis(writer, indices, indices[n], points)) {
      sums.shape.push_back(points[*axis]);
      sums.indices.push_back(indices[n]);
      in_table[n] = writer.size(0);
      table[n] = meeting[*axis] = 1;
    }
  }
  const Dim& rows = sums.shape[0] = min(meeting.numel(), table.numel());
  const DType dtype = provably_at_most(rows, INT32_MAX) ? DType::Int32 : DType::Int64;
  const auto numbers = [&](const Shape& shape) {
    const int flat = writer.add(Op::Iota, DType::Int64, {shape.numel()}, {});
    return writer.cast(writer.add(Op::Reshape, DType::Int64, shape, {flat}), dtype);
  };
  const bool wraps = scatter.attributes.wrap_negative;
  const auto look_up = [&](int source) {
    return with_indices(writer, Op::Gather, meeting, {source}, in_table, {.wrap_negative = wraps});
  };
  int row = look_up(with_indices(writer, Op::Scatter, table,
                                 {writer.add(Op::Empty, dtype, table, {}), numbers(meeting)},
                                 in_table, {.combiner = Op::Store, .wrap_negative = wraps}));
  if (rows != meeting.numel()) {
    const int is_crowded =
        writer.elementwise(Op::Less, {writer.size(rows), writer.size(meeting.numel())});
    row = writer.elementwise(Op::Select, {is_crowded, look_up(numbers(table)), row});
  }
  // This changes nothing, but shows that the row needs no check.
  row = writer.elementwise(Op::Maximum, {writer.cast(row, DType::Int64), writer.size(0)});
  sums.indices[0] = writer.elementwise(Op::Minimum, {row, writer.size(rows - 1)});
  return sums;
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
  const auto [shape, at] = sums_for(writer, scatter, points);
  const int touched =
      with_indices(writer, Op::Gather, points, {base}, indices, {.wrap_negative = wraps});
  const int before = with_indices(writer, Op::Scatter, shape,
                                  {writer.add(Op::Empty, scatter.dtype, shape, {}), touched}, at,
                                  {.combiner = Op::Store});
  const int after = with_indices(writer, Op::Scatter, shape, {before, scatter.operands[1]}, at,
                                 {.combiner = scatter.attributes.combiner});
  const int values = with_indices(writer, Op::Gather, points, {after}, at, {});
  const bool was_narrow =
      writer[base].op == Op::Cast && writer[writer[base].operands[0]].dtype == cast.dtype;
  const int narrow = was_narrow ? writer[base].operands[0] : writer.cast(base, cast.dtype);
  return with_indices(writer, Op::Scatter, cast.shape, {narrow, writer.cast(values, cast.dtype)},
                      indices, {.combiner = Op::Store, .wrap_negative = wraps});
}

}  // namespace frit::schedule
