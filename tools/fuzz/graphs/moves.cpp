#include "fuzz/graphs/moves.h"

#include <algorithm>
#include <array>

#include "fuzz/graphs/layer_moves.h"
#include "graph/ir/build.h"
#include "graph/ir/shape.h"

namespace frit::test {
namespace {

using namespace graph;

NodeRef number(int64_t value) { return constant(value, DType::Int64); }

Op any_combiner(Dice& dice) {
  return dice.one_of({Op::Add, Op::Add, Op::Add, Op::Maximum, Op::Maximum, Op::Minimum, Op::Mul});
}

/// Half of the time one of the cheap ops that real programs are mostly made of.
Op any_op(Dice& dice, int arity, DType dtype) {
  constexpr std::array kCommon{Op::Neg, Op::Abs, Op::Not, Op::Exp,    Op::Tanh,
                               Op::Add, Op::Sub, Op::Mul, Op::Maximum};
  const bool common = dice.percent(60);
  std::vector<Op> ops;
  for (const OpInfo& row : all_ops()) {
    if (row.arity == arity && accepts(row.op, dtype) && row.op != Op::Cast &&
        row.op != Op::Bitcast && (!common || std::ranges::count(kCommon, row.op) != 0)) {
      ops.push_back(row.op);
    }
  }
  return dice.one_of(ops);
}

NodeRef combine(Draft& draft, const NodeRef& a, const NodeRef& b) {
  return elementwise(any_op(draft.dice, 2, a->dtype),
                     draft.dice.shuffled<NodeRef>({a, cast(b, a->dtype)}));
}

/// The positions of one axis, shaped to broadcast against the rest.
NodeRef positions(const Shape& shape, int axis) {
  Shape along(std::vector<Dim>(shape.size(), 1));
  along[axis] = shape[axis];
  return reshape(iota(shape[axis]), along);
}

NodeRef clamped(const NodeRef& x, int64_t low, int64_t high) {
  const NodeRef whole = cast(x, DType::Int64);
  return elementwise(Op::Minimum, {elementwise(Op::Maximum, {whole, number(low)}), number(high)});
}

/// Integers in [low, high], from an input or computed.
NodeRef integers(Draft& draft, const Shape& shape, int64_t low, int64_t high) {
  if (draft.dice.percent(65)) {
    const DType dtype = draft.dice.one_of({DType::Int64, DType::Int32, DType::Int8});
    return draft.input(shape, std::max(-low, high) > 127 ? DType::Int64 : dtype,
                       {.low = low, .high = high});
  }
  const NodeRef any = draft.value_of(shape, DType::Int64);
  if (draft.dice.percent(50)) {
    return clamped(any, low, high);
  }
  return elementwise(Op::Add,
                     {elementwise(Op::Remainder, {any, number(high - low + 1)}), number(low)});
}

struct Run {
  Placement placement;
  int64_t count = 0;
};

Run any_run(Draft& draft, const Shape& shape, int axis) {
  Dice& dice = draft.dice;
  const int64_t step = dice.one_of({1, 1, 1, 1, 1, 2, 2, 3, -1, -1, -2});
  const int64_t most = (shape[axis] - 1) / std::abs(step) + 1;
  const int64_t count = dice.one_of<int64_t>({most, std::max<int64_t>(most - dice.below(3), 1),
                                              dice.between(1, most), draft.extent(most), 1});
  const int64_t span = std::max<int64_t>(count - 1, 0) * step;
  const int64_t low = std::max<int64_t>(-span, 0);
  const int64_t high = shape[axis] - 1 - std::max<int64_t>(span, 0);
  const NodeRef start = dice.percent(25)
                            ? cast(integers(draft, {}, low, high), DType::Int64)
                            : constant(dice.between(low, high), DType::Int64, dice.percent(15));
  return {{axis, start, step}, count};
}

// Elementwise

NodeRef unary(Draft& draft, const NodeRef& x) {
  return elementwise(any_op(draft.dice, 1, x->dtype), {x});
}

NodeRef binary(Draft& draft, const NodeRef& x) {
  return combine(draft, x, draft.partner(x->shape, x->dtype));
}

/// As the API builds it. Only wild inputs make the divisor zero.
NodeRef checked_division(Draft& draft, const NodeRef& x) {
  const NodeRef divisor = draft.input(x->shape, DType::Int32, {.low = 1, .high = 9});
  const NodeRef is_allowed = require(cast(divisor, DType::Bool), "division by zero");
  return elementwise(draft.dice.one_of({Op::Div, Op::FloorDiv, Op::Fmod, Op::Remainder}),
                     {cast(x, DType::Int32),
                      elementwise(Op::Select, {is_allowed, divisor, constant(0, DType::Int32)})});
}

NodeRef choice(Draft& draft, const NodeRef& x) {
  const NodeRef other = draft.partner(x->shape, x->dtype);
  const NodeRef condition = draft.dice.percent(50)
                                ? draft.partner(x->shape, DType::Bool)
                                : elementwise(Op::Less, {x, draft.partner(x->shape, x->dtype)});
  return elementwise(Op::Select, {condition, x, other});
}

NodeRef causal_mask(Draft& draft, const NodeRef& x) {
  const NodeRef rows = positions(x->shape, draft.axis_of(x));
  const NodeRef columns = elementwise(
      Op::Add, {positions(x->shape, draft.axis_of(x)), number(draft.dice.between(-2, 2))});
  return elementwise(Op::Select,
                     {elementwise(Op::LessEqual, {rows, columns}), x, draft.scalar(x->dtype)});
}

NodeRef with_positions(Draft& draft, const NodeRef& x) {
  return combine(draft, x, positions(x->shape, draft.axis_of(x)));
}

NodeRef conversion(Draft& draft, const NodeRef& x) {
  const DType dtype = draft.dtype();
  const bool same_size =
      size_of(dtype) == size_of(x->dtype) && dtype != DType::Bool && x->dtype != DType::Bool;
  return same_size && draft.dice.percent(60) ? bitcast(x, dtype) : cast(x, dtype);
}

// Views

/// Deals the prime factors of some neighbouring axes out anew.
NodeRef regrouping(Draft& draft, const NodeRef& x) {
  Dice& dice = draft.dice;
  const int begin = draft.axis_of(x);
  const int end = dice.between(begin + 1, x->shape.rank());
  std::vector<Dim> axes(dice.between(1, x->shape.rank() > 3 ? 2 : 3), 1);
  int64_t rest = Shape(x->shape.begin() + begin, x->shape.begin() + end).numel();
  for (int64_t factor = 2; rest > 1; ++factor) {
    for (; rest % factor == 0; rest /= factor) {
      axes[dice.below(std::ssize(axes))] *= factor;
    }
  }
  axes.insert(axes.begin(), x->shape.begin(), x->shape.begin() + begin);
  axes.insert(axes.end(), x->shape.begin() + end, x->shape.end());
  return reshape(x, axes);
}

NodeRef transposition(Draft& draft, const NodeRef& x) {
  return permute(x, draft.dice.shuffled(first_axes(x->shape.rank())));
}

NodeRef stretching(Draft& draft, const NodeRef& given) {
  NodeRef x = given;
  Shape shape = x->shape;
  const auto added = shape.insert(shape.begin() + draft.dice.between(0, shape.rank()), 1);
  x = reshape(x, shape);
  *added = draft.extent(draft.room(shape));
  return draft.dice.percent(50) ? expand(x, shape)
                                : combine(draft, x, draft.value_of(shape, x->dtype));
}

NodeRef slicing(Draft& draft, const NodeRef& x) {
  const auto [run, count] = any_run(draft, x->shape, draft.axis_of(x));
  return slice(x, run.axis, run.start, count, run.step);
}

NodeRef windows_along(Draft& draft, const NodeRef& x, int axis) {
  const int64_t dilation = draft.dice.one_of({1, 1, 1, 2, 3});
  const int64_t most = (x->shape[axis] - 1) / dilation + 1;
  const int64_t size = draft.dice.percent(80) ? draft.dice.between(2, 4) : draft.extent(most);
  return window(x, axis, std::clamp<int64_t>(size, 1, most), draft.dice.one_of({1, 1, 1, 2, 3}),
                dilation);
}

NodeRef windowing(Draft& draft, const NodeRef& x) {
  return windows_along(draft, x, draft.axis_of(x));
}

NodeRef padding(Draft& draft, const NodeRef& x) {
  Dice& dice = draft.dice;
  std::vector<Padding> edges(x->shape.size());
  for (int axis = 0; axis < x->shape.rank(); ++axis) {
    const int crop = x->shape[axis] > 4 ? -2 : 0;
    if (dice.percent(60)) {
      edges[axis] = {dice.percent(10) ? draft.extent(40) : dice.between(crop, 3),
                     dice.between(crop, 3), dice.percent(20) ? dice.between(1, 2) : 0};
    }
  }
  const bool computed_fill = dice.percent(10);
  return pad(x, edges, computed_fill ? draft.value_of({}, x->dtype) : draft.scalar(x->dtype));
}

NodeRef joining(Draft& draft, const NodeRef& x) {
  const int axis = draft.axis_of(x);
  std::vector<NodeRef> parts{x};
  for (int more = draft.dice.one_of({1, 1, 1, 2, 3, 5}); more > 0; --more) {
    Shape shape = x->shape;
    shape[axis] = draft.dice.percent(40) ? shape[axis] : Dim(draft.extent(shape[axis] + 3));
    parts.push_back(draft.value_of(shape, x->dtype));
  }
  return concat(draft.dice.shuffled(parts), axis);
}

NodeRef rolling(Draft& draft, const NodeRef& x) {
  const int axis = draft.axis_of(x);
  const int64_t cut =
      draft.dice.percent(50) ? x->shape[axis].value() / 2 : draft.dice.below(x->shape[axis]);
  const NodeRef tail = slice(x, axis, number(cut), x->shape[axis] - cut);
  return concat({cast(unary(draft, tail), x->dtype), slice(x, axis, number(0), cut)}, axis);
}

NodeRef with_own_view(Draft& draft, const NodeRef& x) {
  const int axis = draft.axis_of(x);
  return combine(draft, x,
                 draft.dice.percent(40)
                     ? slice(x, axis, number(x->shape[axis] - 1), x->shape[axis], -1)
                     : reshape(transposition(draft, x), x->shape));
}

NodeRef stencil(Draft& draft, const NodeRef& given) {
  NodeRef x = given;
  Dice& dice = draft.dice;
  std::vector<Padding> edges(x->shape.size());
  const bool padded = dice.percent(60);
  Shape shape = x->shape;
  for (const int axis : {draft.axis_of(x), draft.axis_of(x)}) {
    if (padded) {
      edges[axis] = {dice.between(0, 2), dice.between(0, 2)};
    } else {
      shape[axis] = std::max<int64_t>(shape[axis] - dice.between(1, 2), 1);
    }
  }
  x = pad(x, edges, draft.scalar(x->dtype));
  NodeRef total;
  for (int taps = dice.between(2, 5); taps > 0; --taps) {
    NodeRef tap = x;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      tap = slice(tap, axis, number(dice.between(0, x->shape[axis] - shape[axis])), shape[axis]);
    }
    total = total ? elementwise(Op::Add, {total, tap}) : tap;
  }
  return total;
}

NodeRef boundary(Draft& draft, const NodeRef& x) {
  return draft.dice.percent(70) ? contiguous(x) : detach(copy(x, x->device));
}

NodeRef with_overlapping_input(Draft& draft, const NodeRef& x) {
  return combine(draft, x, draft.conform(draft.overlapping_input(), x->shape));
}

// Reductions and products

std::vector<int> some_axes(Draft& draft, const NodeRef& x) {
  std::vector<int> axes = draft.dice.shuffled(first_axes(x->shape.rank()));
  axes.resize(draft.dice.between(0, x->shape.rank()));
  if (axes.empty() || draft.dice.percent(40)) {
    axes.assign(x->shape.empty() ? 0 : 1, x->shape.rank() - 1);
  }
  return axes;
}

NodeRef reduction(Draft& draft, const NodeRef& x) {
  return reduce(any_combiner(draft.dice), x, some_axes(draft, x));
}

/// The shape of softmax and the norms: reductions that are broadcast back, one after another.
NodeRef normalization(Draft& draft, const NodeRef& given) {
  NodeRef x = given;
  const std::vector<int> axes = some_axes(draft, x);
  Shape kept = x->shape;
  for (const int axis : axes) {
    kept[axis] = 1;
  }
  for (int passes = draft.dice.between(1, 2); passes > 0; --passes) {
    const NodeRef term = draft.dice.one_of({unary, binary})(draft, x);
    const NodeRef total = reduce(any_combiner(draft.dice), draft.dice.one_of({x, term}), axes);
    x = combine(draft, draft.dice.one_of({x, x, term}), reshape(total, kept));
  }
  return x;
}

NodeRef pooling(Draft& draft, const NodeRef& given) {
  NodeRef x = windowing(draft, draft.dice.percent(50) ? padding(draft, given) : given);
  return reduce(any_combiner(draft.dice), x, {-1});
}

NodeRef extreme_position(Draft& draft, const NodeRef& x) {
  return arg_reduce(draft.dice.one_of({Op::Maximum, Op::Minimum}), x, draft.axis_of(x));
}

/// Contracts x with a second operand whose axes are in any order.
NodeRef contract_over(Draft& draft, NodeRef x, const std::vector<int>& batch,
                      const std::vector<int>& reduced) {
  Dice& dice = draft.dice;
  x = x->dtype == DType::Bool ? cast(x, DType::Int32) : x;
  Shape shape;
  for (const std::vector<int>& axes : {batch, reduced}) {
    for (const int axis : axes) {
      shape.push_back(x->shape[axis]);
    }
  }
  const Dim depth = Shape(shape.begin() + std::ssize(batch), shape.end()).numel();
  int64_t room =
      std::min<int64_t>(draft.room(shape), draft.room(x->shape) * std::min<Dim>(depth, 48));
  for (int columns = dice.one_of({0, 1, 1, 1, 1, 1, 2}); columns > 0; --columns) {
    shape.emplace_back(std::max(draft.extent(room), draft.extent(room)));
    room /= std::max<int64_t>(shape.back(), 1);
  }
  const std::vector<int> order =
      dice.percent(50) ? first_axes(shape.rank()) : dice.shuffled(first_axes(shape.rank()));
  Shape stored = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    stored[order[axis]] = shape[axis];
  }
  NodeRef other = draft.value_of(stored, x->dtype);
  other = dice.percent(20) ? cast(binary(draft, other), x->dtype) : other;
  const auto batch_end = order.begin() + std::ssize(batch);
  const std::vector<int> other_batch(order.begin(), batch_end);
  const std::vector<int> other_reduced(batch_end, batch_end + std::ssize(reduced));
  return dice.percent(75) ? contract(x, other, {batch, other_batch, reduced, other_reduced})
                          : contract(other, x, {other_batch, batch, other_reduced, reduced});
}

NodeRef matrix_product(Draft& draft, const NodeRef& x) {
  const int rank = x->shape.rank();
  const int batch = draft.dice.percent(50) ? std::max(rank - 2, 0) : 0;
  const NodeRef product = contract_over(draft, x, first_axes(batch), {rank - 1});
  return draft.dice.percent(50) ? binary(draft, product) : product;
}

NodeRef contraction(Draft& draft, const NodeRef& x) {
  const std::vector<int> axes = draft.dice.shuffled(first_axes(x->shape.rank()));
  const auto reduced_end = axes.begin() + draft.dice.between(0, std::min(x->shape.rank(), 2));
  const auto batch_end = reduced_end + draft.dice.between(0, axes.end() - reduced_end) / 2;
  return contract_over(draft, x, {reduced_end, batch_end}, {axes.begin(), reduced_end});
}

NodeRef convolution(Draft& draft, const NodeRef& given) {
  NodeRef x = draft.dice.percent(60) ? padding(draft, given) : given;
  const int rank = x->shape.rank();
  const int spatial = draft.dice.between(1, std::min(rank, 2));
  const int first = draft.dice.between(0, rank - spatial);
  std::vector<int> reduced;
  if (spatial < rank) {
    reduced.push_back(first > 0 ? first - 1 : rank - 1);
  }
  for (int i = 0; i < spatial; ++i) {
    x = windows_along(draft, x, first + i);
    reduced.push_back(rank + i);
  }
  return contract_over(draft, x, {}, reduced);
}

// Order and indexing

NodeRef running(Draft& draft, const NodeRef& x) {
  return scan(any_combiner(draft.dice), x, draft.axis_of(x));
}

NodeRef sorting(Draft& draft, const NodeRef& x) {
  const int axis = draft.axis_of(x);
  const Dim count = draft.dice.percent(60) ? x->shape[axis] : Dim(draft.extent(x->shape[axis]));
  NodeRef order = sort(x, axis, draft.dice.percent(50), count);
  order = draft.dice.percent(30) && count > 0 ? slice(order, axis, number(count - 1), 1) : order;
  if (draft.dice.percent(40)) {
    return order;
  }
  std::vector<NodeRef> indices;
  indices.reserve(x->shape.size());
  for (int other = 0; other < x->shape.rank(); ++other) {
    indices.push_back(other == axis ? order : positions(x->shape, other));
  }
  return gather(x, indices, false);
}

/// Indices into a shape: some axes are carried along, and the others take run-time values.
std::vector<NodeRef> any_indices(Draft& draft, const Shape& indexed, bool wraps) {
  Dice& dice = draft.dice;
  const int chosen = dice.below(indexed.rank());
  Shape shape = indexed;
  shape[chosen] = draft.extent(indexed[chosen] * draft.room(indexed));
  std::vector<NodeRef> indices;
  for (int axis = 0; axis < indexed.rank(); ++axis) {
    Shape varying = dice.percent(50) ? shape : positions(shape, chosen)->shape;
    varying = dice.percent(10) ? Shape{} : varying;
    indices.push_back(
        axis != chosen && dice.percent(80)
            ? positions(shape, axis)
            : integers(draft, varying, wraps ? -indexed[axis] : Dim(0), indexed[axis] - 1));
  }
  return indices;
}

NodeRef gathering(Draft& draft, const NodeRef& given) {
  NodeRef x = given;
  if (draft.dice.percent(25)) {  // Along a broadcast axis, only its check needs an index.
    Shape shape = (x = transposition(draft, x))->shape;
    shape.insert(shape.begin(), draft.dice.between(1, 4));
    x = expand(x, shape);
  }
  const bool wraps = draft.dice.percent(40);
  return gather(x, any_indices(draft, x->shape, wraps), wraps);
}

/// Writes are most at risk over an input, whose memory may be donated or stored to.
NodeRef base_to_write(Draft& draft, const NodeRef& x) {
  const NodeRef input = draft.any_input();
  return draft.dice.percent(35) && input->shape.numel() > 1 ? input : x;
}

NodeRef scattering(Draft& draft, const NodeRef& given) {
  NodeRef x = base_to_write(draft, given);
  const bool wraps = draft.dice.percent(40);
  std::vector<NodeRef> indices = any_indices(draft, x->shape, wraps);
  if (draft.dice.percent(20)) {  // The base says where it is written.
    const int chosen = draft.axis_of(x);
    for (int axis = 0; axis < x->shape.rank(); ++axis) {
      indices[axis] =
          axis == chosen ? clamped(x, 0, x->shape[axis] - 1) : positions(x->shape, axis);
    }
  }
  const NodeRef read = gather(x, indices, wraps);
  const NodeRef values = draft.dice.percent(20) ? read : draft.partner(read->shape, x->dtype);
  const std::optional<Op> combiner =
      draft.dice.percent(35) ? std::nullopt : std::optional(any_combiner(draft.dice));
  return scatter(combiner, x, values, indices, wraps);
}

/// Many terms meet in each of a few slices, where 16 bits would soon lose them.
NodeRef colliding(Draft& draft, const NodeRef& given) {
  Dice& dice = draft.dice;
  const NodeRef x = cast(given, dice.one_of({DType::Float16, DType::BFloat16, given->dtype}));
  const int chosen = draft.axis_of(x);
  Shape shape = x->shape;
  shape[chosen] = dice.between(1, 3);
  std::vector<NodeRef> indices;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const NodeRef carried = positions(x->shape, axis);
    indices.push_back(axis != chosen ? carried
                                     : integers(draft, dice.one_of({carried->shape, x->shape}), 0,
                                                shape[chosen] - 1));
  }
  return scatter(dice.percent(85) ? Op::Add : Op::Mul, draft.value_of(shape, x->dtype), x, indices,
                 false);
}

NodeRef updating(Draft& draft, const NodeRef& given) {
  NodeRef x = base_to_write(draft, given);
  std::vector<Placement> placements;
  NodeRef region = x;
  for (const int axis : some_axes(draft, x)) {
    const auto [run, count] = any_run(draft, x->shape, axis);
    placements.push_back(run);
    region = slice(region, axis, run.start, count, run.step);
  }
  const int source = draft.dice.below(4);
  const NodeRef value = source == 0   ? cast(binary(draft, region), x->dtype)
                        : source == 1 ? draft.conform(x, region->shape)
                                      : draft.value_of(region->shape, x->dtype);
  return update(x, value, placements);
}

/// Writes a little through some views of x, and undoes those.
NodeRef write_in_view(Draft& draft, const NodeRef& x, int views) {
  Dice& dice = draft.dice;
  const int axis = draft.axis_of(x);
  if (x->shape.numel() == 0) {
    return x;
  }
  if (views == 0) {
    const bool wraps = dice.percent(40);
    std::vector<NodeRef> indices;
    for (int other = 0; other < x->shape.rank(); ++other) {
      const int64_t extent = x->shape[other];
      indices.push_back(other == axis || dice.percent(30)
                            ? integers(draft, {}, wraps ? -extent : 0, extent - 1)
                            : positions(x->shape, other));
    }
    const auto [run, count] = any_run(draft, x->shape, axis);
    const Shape region = slice(x, axis, run.start, 1)->shape;
    if (dice.percent(30)) {
      return update(x, draft.value_of(region, x->dtype), {run});
    }
    return scatter(dice.percent(60) ? std::nullopt : std::optional(any_combiner(dice)), x,
                   draft.partner(gather(x, indices, wraps)->shape, x->dtype), indices, wraps);
  }
  if (dice.percent(40)) {
    const auto [run, count] = any_run(draft, x->shape, axis);
    const NodeRef part = slice(x, axis, run.start, count, run.step);
    return update(x, write_in_view(draft, part, views - 1), {run});
  }
  if (dice.percent(60)) {
    return reshape(write_in_view(draft, regrouping(draft, x), views - 1), x->shape);
  }
  const std::vector<int> axes = dice.shuffled(first_axes(x->shape.rank()));
  std::vector<int> back = first_axes(x->shape.rank());
  std::ranges::sort(back, {}, [&](int each) { return axes[each]; });
  return permute(write_in_view(draft, permute(x, axes), views - 1), back);
}

NodeRef writing_in_views(Draft& draft, const NodeRef& x) {
  return write_in_view(draft, base_to_write(draft, x), draft.dice.between(1, 4));
}

/// Runs along one axis, each from a start that is data.
NodeRef gathering_runs(Draft& draft, const NodeRef& x) {
  const int axis = draft.axis_of(x);
  const int64_t step = draft.dice.between(1, 2);
  Shape shape = x->shape;
  shape[axis] = draft.extent((x->shape[axis] + step - 1) / step);
  const int64_t last = x->shape[axis] - 1 - (shape[axis] - 1) * step;
  std::vector<NodeRef> indices(shape.rank());
  for (int other = 0; other < shape.rank(); ++other) {
    indices[other] = positions(shape, other);
  }
  const NodeRef starts = integers(draft, indices[draft.axis_of(x)]->shape, 0, last);
  indices[axis] = elementwise(
      Op::Add, {clamped(starts, 0, last), elementwise(Op::Mul, {indices[axis], number(step)})});
  return draft.dice.percent(60)
             ? gather(x, indices, false)
             : scatter(Op::Add, x, draft.value_of(shape, x->dtype), indices, false);
}

constexpr std::array<Move, 39> kMoves{{
    {unary, 8, false},
    {binary, 14, false},
    {choice, 3, false},
    {conversion, 4, false},
    {transposition, 5, false},
    {stretching, 3, false},
    {padding, 4, false},
    {boundary, 2, false},
    {with_overlapping_input, 1, false},
    {reduction, 5, false},
    {normalization, 6, false},
    {contraction, 3, false},
    {causal_mask, 1},
    {checked_division, 1},
    {with_positions, 1},
    {regrouping, 6},
    {slicing, 5},
    {windowing, 2},
    {joining, 4},
    {rolling, 1},
    {with_own_view, 3},
    {stencil, 4},
    {pooling, 2},
    {extreme_position, 1},
    {matrix_product, 7},
    {convolution, 3},
    {running, 3},
    {sorting, 2},
    {gathering, 3},
    {scattering, 3},
    {colliding, 1},
    {updating, 5},
    {writing_in_views, 3},
    {gathering_runs, 1},
    {attention, 4},
    {narrow_product, 4},
    {deep_convolution, 2},
    {strided_convolutions, 1},
    {backward, 2},
}};

}  // namespace

std::span<const Move> all_moves() { return kMoves; }

}  // namespace frit::test
