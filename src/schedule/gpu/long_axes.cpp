#include "schedule/gpu/long_axes.h"

#include <algorithm>

#include "graph/ir/shape.h"
#include "graph/rewrite/rewrite.h"
#include "graph/symbolic/symbolic.h"

namespace frit::schedule::gpu {
namespace {

using graph::GraphWriter;
using graph::Instruction;
using graph::Op;

/// The keys and positions of a sort this long fill 64 KiB of shared memory.
constexpr int64_t kChunk = 4096;
constexpr int64_t kLongestSort = 2 * kChunk;
constexpr int64_t kLongestScan = 8 * kChunk;
/// So many scans side by side keep a GPU busy as they are.
constexpr int64_t kManyScans = 256;

/// Builds on matrices whose rows are the runs along one axis of an instruction.
class Rows {
 public:
  Rows(GraphWriter& writer, const Instruction& instruction)
      : writer_(writer),
        instruction_(instruction),
        axis_(instruction.attributes.axes[0]),
        length_(writer[instruction.operands[0]].shape[axis_]),
        rows_(writer[instruction.operands[0]].shape.numel() / length_),
        chunks_(graph::ceil_div(length_, kChunk)) {}

  int scan() {
    const Op combiner = instruction_.attributes.combiner;
    const DType wide = is_floating(instruction_.dtype) ? DType::Float64 : instruction_.dtype;
    const int identity =
        writer_.constant(graph::from_bits(graph::identity_of(combiner, wide), wide), wide);
    const int x = in_chunks(writer_.cast(instruction_.operands[0], wide), identity);
    const auto along = [&](Op op, int operand, const Shape& shape, int axis) {
      return writer_.add(op, wide, shape, {operand}, {.axes = {axis}, .combiner = combiner});
    };
    const int totals = along(Op::Reduce, x, {rows_, chunks_}, 2);
    const int before = shifted(along(Op::Scan, totals, {rows_, chunks_}, 1), 1, chunks_, identity);
    const int all = writer_.elementwise(
        combiner, {reshape(before, {rows_, chunks_, 1}), along(Op::Scan, x, writer_[x].shape, 2)});
    return from_rows(writer_.cast(reshape(all, {rows_, chunks_ * kChunk}), instruction_.dtype));
  }

  int sort() {
    const int x = in_chunks(instruction_.operands[0], number(INT64_MAX));
    const Shape shape = writer_[x].shape;
    const int order = writer_.add(Op::Sort, DType::Int64, shape, {x}, {.axes = {2}});
    const int keys = writer_.add(
        Op::Contiguous, DType::Int64, shape,
        {writer_.add(Op::Gather, DType::Int64, shape,
                     {x, counter(shape, 0), counter(shape, 1), clamped(order, kChunk)})});
    const int places = writer_.add(Op::Reduce, DType::Int64, shape, {places_in_chunks(keys)},
                                   {.axes = {2}, .combiner = Op::Add});
    const int first = writer_.elementwise(Op::Mul, {counter(shape, 1), number(kChunk)});
    const Shape flat{rows_, chunks_ * kChunk};
    return from_rows(writer_.add(Op::Scatter, DType::Int64, flat,
                                 {writer_.add(Op::Empty, DType::Int64, flat, {}),
                                  writer_.elementwise(Op::Add, {order, first}), counter(shape, 0),
                                  clamped(places, chunks_ * kChunk)},
                                 {.combiner = Op::Store}));
  }

 private:
  int number(int64_t value) { return writer_.constant(value, DType::Int64); }

  int reshape(int x, Shape shape) {
    return writer_.add(Op::Reshape, writer_[x].dtype, std::move(shape), {x});
  }

  /// The positions along one axis of a shape.
  int counter(const Shape& shape, int axis) {
    Shape along(std::vector<Dim>(shape.size(), 1));
    along[axis] = shape[axis];
    return reshape(writer_.add(Op::Iota, DType::Int64, {shape[axis]}, {}), along);
  }

  /// An index that is clamped needs no check.
  int clamped(int index, int64_t extent) {
    return writer_.elementwise(
        Op::Minimum, {writer_.elementwise(Op::Maximum, {index, number(0)}), number(extent - 1)});
  }

  /// Moves each row `by` positions on, and cuts or fills it to `length`.
  int shifted(int x, int64_t by, int64_t length, int fill) {
    return writer_.add(Op::Pad, writer_[x].dtype, {rows_, length}, {x, fill},
                       {.steps = {1, 1}, .offsets = {0, by}});
  }

  /// Swaps the instruction's axis with the last.
  int swapped(int x) {
    Shape shape = writer_[x].shape;
    std::vector<int> axes = graph::first_axes(shape.rank());
    std::swap(axes[axis_], axes.back());
    std::swap(shape[axis_], shape.back());
    return writer_.add(Op::Permute, writer_[x].dtype, shape, {x}, {.axes = axes});
  }

  int in_chunks(int x, int fill) {
    const int padded = shifted(reshape(swapped(x), {rows_, length_}), 0, chunks_ * kChunk, fill);
    return reshape(padded, {rows_, chunks_, kChunk});
  }

  int from_rows(int x) {
    Shape shape = instruction_.shape;
    std::swap(shape[axis_], shape.back());
    return swapped(
        reshape(shifted(x, 0, shape.back(), writer_.constant(0, writer_[x].dtype)), shape));
  }

  /// For each row, chunk, other chunk and key: how many of the other's keys go first, by bisection.
  /// Of equal keys those of the earlier chunk do.
  int places_in_chunks(int keys) {
    const Shape shape{rows_, chunks_, chunks_, kChunk};
    const int key = reshape(keys, {rows_, chunks_, 1, kChunk});
    const int own = counter(shape, 1);
    const int other = counter(shape, 2);
    const int is_earlier = writer_.elementwise(Op::Less, {other, own});
    int count = number(0);
    for (int64_t range = kChunk; range > 0; range /= 2) {
      const int64_t step = std::max<int64_t>(range / 2, 1);
      const int place = clamped(writer_.elementwise(Op::Add, {count, number(step - 1)}), kChunk);
      const int probe =
          writer_.add(Op::Gather, DType::Int64, shape, {keys, counter(shape, 0), other, place});
      const int goes_first = writer_.elementwise(
          Op::Select, {is_earlier, writer_.elementwise(Op::LessEqual, {probe, key}),
                       writer_.elementwise(Op::Less, {probe, key})});
      count = writer_.elementwise(
          Op::Select, {goes_first, writer_.elementwise(Op::Add, {count, number(step)}), count});
    }
    return writer_.elementwise(
        Op::Select, {writer_.elementwise(Op::Equal, {other, own}), counter(shape, 3), count});
  }

  GraphWriter& writer_;
  const Instruction& instruction_;
  const int axis_;
  const int64_t length_;
  const int64_t rows_;
  const int64_t chunks_;
};

}  // namespace

graph::Graph split_long_axes(const graph::Graph& graph) {
  return graph::rewrite(graph, [](GraphWriter& writer, Instruction instruction) {
    if (instruction.op != Op::Scan && instruction.op != Op::Sort) {
      return writer.add(std::move(instruction));
    }
    const Shape shape = writer[instruction.operands[0]].shape;
    const Dim& length = shape[instruction.attributes.axes[0]];
    const bool is_known = shape.numel().is_constant() && instruction.shape.numel().is_constant() &&
                          instruction.shape.numel() != 0;
    if (is_known && instruction.op == Op::Sort && length > kLongestSort) {
      return Rows(writer, instruction).sort();
    }
    if (is_known && instruction.op == Op::Scan && length > kLongestScan &&
        shape.numel() / length < kManyScans) {
      return Rows(writer, instruction).scan();
    }
    return writer.add(std::move(instruction));
  });
}

}  // namespace frit::schedule::gpu
