#include "schedule/lower/decompose.h"

#include <limits>

#include "graph/rewrite/rewrite.h"
#include "graph/symbolic/symbolic.h"
#include "schedule/lower/decoding.h"
#include "schedule/lower/narrow_scatter.h"
#include "schedule/lower/view_writes.h"

namespace frit::schedule {
namespace {

using graph::GraphWriter;
using graph::Instruction;
using graph::Op;

/// A concat that is a view tests each element against every part, so its cost is quadratic.
constexpr size_t kMostPartsOfAView = 4;

int position_of_extreme(GraphWriter& writer, const Instruction& instruction) {
  const int x = instruction.operands[0];
  const int axis = instruction.attributes.axes[0];
  const DType dtype = writer[x].dtype;
  const Dim extent = writer[x].shape[axis];
  Shape kept = writer[x].shape;
  kept[axis] = 1;
  Shape along(std::vector<Dim>(kept.size(), 1));
  along[axis] = extent;

  const int extreme = writer.add(Op::Reduce, dtype, instruction.shape, {x}, instruction.attributes);
  int hit = writer.elementwise(Op::Equal, {x, writer.add(Op::Reshape, dtype, kept, {extreme})});
  if (is_floating(dtype)) {
    hit = writer.elementwise(Op::Or, {hit, writer.elementwise(Op::NotEqual, {x, x})});
  }
  const bool narrow = graph::provably_at_most(extent, std::numeric_limits<int32_t>::max());
  const DType counter = narrow ? DType::Int32 : DType::Int64;
  const int iota = writer.add(Op::Iota, DType::Int64, {extent}, {});
  const int positions = writer.cast(writer.add(Op::Reshape, DType::Int64, along, {iota}), counter);
  const int last = writer.cast(writer.size(extent - 1), counter);
  const int first = writer.add(Op::Reduce, counter, instruction.shape,
                               {writer.elementwise(Op::Select, {hit, positions, last})},
                               {.axes = {axis}, .combiner = Op::Minimum});
  return writer.cast(first, DType::Int64);
}

/// A float's bits rise with its magnitude, so flipping those of negative numbers orders them all.
int ordered_integer(GraphWriter& writer, int x) {
  const DType dtype = writer[x].dtype;
  const DType integer = graph::integer_of_same_size(dtype);
  const int highest = writer.constant(graph::highest_value(integer), integer);
  const int one_zero = writer.elementwise(Op::Add, {x, writer.constant(0, dtype)});
  const int bits = writer.add(Op::Bitcast, integer, writer[x].shape, {one_zero});
  const int negative = writer.elementwise(Op::Less, {bits, writer.constant(0, integer)});
  const int flipped = writer.elementwise(Op::Xor, {bits, highest});
  const int ordered = writer.elementwise(Op::Select, {negative, flipped, bits});
  return writer.elementwise(Op::Select,
                            {writer.elementwise(Op::NotEqual, {x, x}), highest, ordered});
}

int sort_by_key(GraphWriter& writer, Instruction instruction) {
  int& key = instruction.operands[0];
  key = writer.cast(is_floating(writer[key].dtype) ? ordered_integer(writer, key) : key,
                    DType::Int64);
  if (std::exchange(instruction.attributes.descending, false)) {
    key = writer.elementwise(Op::Not, {key});
  }
  return writer.add(std::move(instruction));
}

/// Whether a loop for each part repays its launch.
bool has_long_runs(const Instruction& concat) {
  constexpr int64_t kLongRun = 256;
  constexpr int64_t kLargePart = 64 << 10;
  const Shape row(concat.shape.begin() + concat.attributes.axes[0], concat.shape.end());
  const auto parts = std::ssize(concat.operands);
  return graph::size_hint(row.numel()) >= kLongRun * parts &&
         graph::size_hint(concat.shape.numel()) >= kLargePart * parts;
}

int concat_by_updates(GraphWriter& writer, const Instruction& instruction) {
  const int axis = instruction.attributes.axes[0];
  int joined = writer.add(Op::Empty, instruction.dtype, instruction.shape, {});
  Dim start = 0;
  for (const int part : instruction.operands) {
    joined = writer.add(Op::Update, instruction.dtype, instruction.shape,
                        {joined, part, writer.size(start)},
                        {.axes = {axis}, .steps = {1}, .combiner = Op::Store});
    start += writer[part].shape[axis];
  }
  return joined;
}

}  // namespace

graph::Graph decompose(const graph::Graph& graph) {
  const std::vector<bool> is_decoding = find_decoding(graph);
  std::vector<bool> is_output(graph.size());
  for (const graph::Output& output : graph.outputs) {
    is_output[output.instruction] = true;
  }
  int next = 0;
  return graph::rewrite(graph, [&](GraphWriter& writer, Instruction instruction) {
    const int id = next++;
    if (const auto chosen =
            is_decoding[id] ? concat_by_selection(writer, instruction) : std::nullopt) {
      return *chosen;
    }
    if (const std::optional<int> written = write_through_view(writer, instruction)) {
      return *written;
    }
    if (instruction.op == Op::ArgReduce) {
      return position_of_extreme(writer, instruction);
    }
    if (instruction.op == Op::Sort) {
      return sort_by_key(writer, std::move(instruction));
    }
    if (instruction.op == Op::Concat && (instruction.operands.size() > kMostPartsOfAView ||
                                         (is_output[id] && has_long_runs(instruction)))) {
      return concat_by_updates(writer, instruction);
    }
    const std::optional<int> narrow = scatter_without_widening(writer, instruction);
    return narrow ? *narrow : writer.add(std::move(instruction));
  });
}

}  // namespace frit::schedule
