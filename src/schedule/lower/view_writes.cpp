#include "schedule/lower/view_writes.h"

#include <algorithm>

#include "graph/ir/shape.h"
#include "graph/symbolic/symbolic.h"

namespace frit::schedule {
namespace {

using graph::GraphWriter;
using graph::Instruction;
using graph::Op;
using Indices = std::vector<int>;

int iota(GraphWriter& writer, const Dim& extent) {
  return writer.add(Op::Iota, DType::Int64, {extent}, {});
}

int placed(GraphWriter& writer, int index, int start, int64_t step) {
  const int steps = writer.elementwise(Op::Mul, {index, writer.size(step)});
  return writer.elementwise(Op::Add, {steps, writer.cast(start, DType::Int64)});
}

/// The positions that a Scatter or an Update writes. Each is checked against the view's own axis.
Indices positions_of(GraphWriter& writer, const Instruction& write) {
  Indices indices(write.operands.begin() + 2, write.operands.end());
  if (write.op == Op::Update) {
    const Indices starts = std::exchange(indices, {});
    const Shape region = writer[write.operands[1]].shape;
    for (int axis = 0; axis < region.rank(); ++axis) {
      Shape along(std::vector<Dim>(region.size() - axis, 1));
      along[0] = region[axis];
      indices.push_back(writer.add(Op::Reshape, DType::Int64, along, {iota(writer, along[0])}));
    }
    for (size_t n = 0; n < starts.size(); ++n) {
      int& index = indices[write.attributes.axes[n]];
      index = placed(writer, index, starts[n], write.attributes.steps[n]);
    }
  }
  for (int axis = 0; int& index : indices) {
    const int all = iota(writer, write.shape[axis++]);
    index = writer.add(Op::Gather, DType::Int64, writer[index].shape, {all, index},
                       {.wrap_negative = write.attributes.wrap_negative});
  }
  return indices;
}

/// An axis whose size stays keeps its index, so its loop can still be vectorized.
Indices reshaped(GraphWriter& writer, const Indices& indices, const Shape& from, const Shape& to) {
  Indices result;
  int next = 0;
  for (int first = 0, end = 1; first < to.rank(); first = end++) {
    int flat = writer.size(0);
    Dim taken = 1;
    for (Dim wanted = to[first]; taken != wanted || (end == to.rank() && next < from.rank());) {
      if (end < to.rank() &&
          (next == from.rank() || graph::size_hint(wanted) < graph::size_hint(taken))) {
        wanted *= to[end++];
      } else if (next < from.rank()) {
        flat = writer.elementwise(
            Op::Add, {writer.elementwise(Op::Mul, {flat, writer.size(from[next])}), indices[next]});
        taken *= from[next++];
      } else {
        break;
      }
    }
    result.resize(end);
    for (int axis = end - 1; axis > first; --axis) {
      result[axis] = writer.elementwise(Op::Remainder, {flat, writer.size(to[axis])});
      flat = writer.elementwise(Op::FloorDiv, {flat, writer.size(to[axis])});
    }
    result[first] = flat;
  }
  return result;
}

/// Anything else must be computed into a new buffer, which may as well have the shape of the view.
bool shows_memory(const GraphWriter& writer, int view) {
  const Op op = writer[view].op;
  return op == Op::Reshape || op == Op::Permute || op == Op::Slice
             ? shows_memory(writer, writer[view].operands[0])
             : op == Op::Buffer || graph::info(op).kind == graph::OpKind::Other;
}

bool undoes(const GraphWriter& writer, const Instruction& outer, const Instruction& view) {
  if (view.operands.empty() || writer[view.operands[0]].shape != outer.shape) {
    return false;
  }
  const std::vector<int>& axes = outer.attributes.axes;
  if (outer.op == Op::Update) {
    return view.op == Op::Slice && axes == view.attributes.axes &&
           outer.attributes.steps == view.attributes.steps &&
           view.operands == Indices{outer.operands[0], outer.operands[2]};
  }
  return view.op == outer.op &&
         std::ranges::all_of(graph::first_axes(std::ssize(axes)),
                             [&](int n) { return view.attributes.axes[axes[n]] == n; });
}

}  // namespace

std::optional<int> write_through_view(GraphWriter& writer, const Instruction& instruction) {
  const Op op = instruction.op;
  if (op != Op::Reshape && op != Op::Permute && op != Op::Update) {
    return std::nullopt;
  }
  const Instruction write = writer[instruction.operands[op == Op::Update ? 1 : 0]];
  if (write.op != Op::Scatter && write.op != Op::Update) {
    return std::nullopt;
  }
  // A copy of the view costs little beside a write to much of it, and needs simpler indices.
  constexpr int64_t kLeastShare = 4;
  const Dim written = writer[write.operands[1]].shape.numel();
  if (written == 0 || instruction.shape.empty() ||
      provably_at_most(instruction.shape.numel() / kLeastShare, written - 1) ||
      !shows_memory(writer, write.operands[0]) ||
      !undoes(writer, instruction, writer[write.operands[0]])) {
    return std::nullopt;
  }
  const int base = writer[write.operands[0]].operands[0];
  const std::vector<int>& axes = instruction.attributes.axes;
  Indices indices = positions_of(writer, write);
  if (op == Op::Reshape) {
    indices = reshaped(writer, indices, write.shape, instruction.shape);
  } else if (op == Op::Permute) {
    std::ranges::transform(axes, indices.begin(), [old = indices](int axis) { return old[axis]; });
  } else {
    indices[axes[0]] =
        placed(writer, indices[axes[0]], instruction.operands[2], instruction.attributes.steps[0]);
  }
  indices.insert(indices.begin(), {base, write.operands[1]});
  return writer.add(Op::Scatter, write.dtype, instruction.shape, indices,
                    {.combiner = write.attributes.combiner});
}

}  // namespace frit::schedule
