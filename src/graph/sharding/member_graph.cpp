#include "graph/sharding/member_graph.h"

#include <algorithm>
#include <unordered_map>

#include "graph/ir/shape.h"
#include "graph/sharding/cuts.h"
#include "graph/symbolic/shape_guards.h"

namespace frit::graph {
namespace {

bool is_outermost(int axis, const Shape& shape) {
  return Shape(shape.begin(), shape.begin() + axis).numel() == 1;
}

class MemberGraph {
 public:
  MemberGraph(const Placed& placed, int member) : placed_(placed), member_(member) {}

  Graph write(std::span<const Step> steps, std::span<const Root> roots) && {
    graph_.symbols = placed_.graph.symbols;
    graph_.inputs.resize(std::ranges::count_if(steps, &Step::is_input) + 1);
    graph_.inputs.back().by_value = true;
    number_ = add(Op::Buffer, DType::Int64, {}, {}, {.bits = graph_.inputs.size() - 1});
    Bits inputs = 0;
    for (const auto& [position, is_input] : steps) {
      current_ = placed_.graph[position];
      local_[position] = is_input ? read(position, inputs++) : compute(position);
    }
    for (const auto& [position, slot, departs] : roots) {
      current_ = placed_.graph[position];
      const int value = departs
                            ? pack(collective_at(placed_, position), local_[current_.operands[0]])
                            : local_[position];
      graph_.outputs.push_back({value, symbolic_row_major_strides(graph_[value].shape)});
    }
    return without_empty_work(graph_);
  }

 private:
  int add(Op op, DType dtype, Shape shape, std::vector<int> operands, Attributes attributes = {}) {
    graph_.instructions.push_back({{op, dtype, {}, std::move(shape), std::move(attributes)},
                                   std::move(operands),
                                   current_.origin,
                                   graph_.size(),
                                   current_.serial});
    return graph_.size() - 1;
  }

  int size(const Dim& dim) { return add(Op::Size, DType::Int64, {}, {}, {.offsets = {dim}}); }
  int reshape(int x, const Shape& shape) { return add(Op::Reshape, graph_[x].dtype, shape, {x}); }
  int flatten(int x) { return reshape(x, {graph_[x].shape.numel()}); }

  int narrow(int x, int axis, const Dim& start, const Dim& count) {
    Shape shape = graph_[x].shape;
    shape[axis] = count;
    const int first = size(count == 0 ? Dim(0) : start);
    return add(Op::Slice, graph_[x].dtype, shape, {x, first}, {.axes = {axis}, .steps = {1}});
  }

  int pack(const Collective& collective, int x) {
    const Sharding& to = collective.to;
    if (to.is_whole() || is_outermost(to.axis, collective.shape)) {
      return x;
    }
    std::vector<int> pieces;
    Dim start = 0;
    for (int receiver = 0; receiver + 1 < to.bounds.rank(); ++receiver) {
      const Dim count = collective.piece(member_, receiver)[to.axis];
      pieces.push_back(flatten(narrow(x, to.axis, start, count)));
      start += count;
    }
    return add(Op::Concat, collective.dtype, {graph_[x].shape.numel()}, pieces, {.axes = {0}});
  }

  int unpack(const Collective& collective, int arrived) {
    if (arrives_in_order(collective)) {
      return arrived;
    }
    std::vector<int> pieces;
    Dim start = 0;
    for (int sender = 0; sender + 1 < collective.from.bounds.rank(); ++sender) {
      const Shape piece = collective.piece(sender, member_);
      pieces.push_back(reshape(narrow(flatten(arrived), 0, start, piece.numel()), piece));
      start += piece.numel();
    }
    return add(Op::Concat, collective.dtype, graph_[arrived].shape, pieces,
               {.axes = {collective.from.axis}});
  }

  int read(int position, Bits place) {
    const Shape shape = placed_.shardings[position].shape_at(member_, current_.shape);
    Input& input = graph_.inputs[place];
    input = current_.op == Op::Buffer ? placed_.graph.inputs[current_.attributes.bits] : Input();
    input.strides = symbolic_row_major_strides(shape);
    const int value = add(Op::Buffer, current_.dtype, shape, {}, {.bits = place});
    return is_collective(placed_, position) ? unpack(collective_at(placed_, position), value)
                                            : value;
  }

  /// The first position is no constant of the kernels, where the member's number can give it.
  int positions_from(const Sharding& split, const Shape& shape) {
    const auto members = static_cast<int>(split.bounds.size()) - 1;
    const bool is_regular =
        shape[0] * members == current_.shape[0] && split == even_split(current_.shape, 0, members);
    const int first = is_regular ? add(Op::Mul, DType::Int64, {}, {number_, size(shape[0])})
                                 : size(split.bounds[member_]);
    return add(Op::Add, DType::Int64, shape, {add(Op::Iota, DType::Int64, shape, {}), first});
  }

  /// A Gather from this member's rows of a table. Adding -0 changes no number, not even a zero.
  int look_up(std::vector<int> x, const Sharding& split) {
    const int nothing =
        add(Op::Constant, current_.dtype, {}, {}, {.bits = to_bits(-0.0, current_.dtype)});
    const Dim rows = graph_[x[0]].shape[split.axis];
    int& index = x[1 + split.axis];
    const Shape shape = graph_[index].shape;
    const auto apply = [&](Op op, int a, int b) {
      return add(op, info(op).gives_bool ? DType::Bool : DType::Int64, shape, {a, b});
    };
    // This checks the index against the whole table, and counts it from the front.
    const int all = add(Op::Iota, DType::Int64, {split.bounds.back()}, {});
    const int place =
        apply(Op::Sub, add(Op::Gather, DType::Int64, shape, {all, index}, current_.attributes),
              size(split.bounds[member_]));
    if (rows == 0) {
      return add(Op::Expand, current_.dtype, current_.shape, {nothing});
    }
    if (lower_bound(rows) <= 0) {  // there must be a row to read, even in a run that leaves none
      Shape longer = graph_[x[0]].shape;
      longer[split.axis] += 1;
      x[0] = add(Op::Pad, current_.dtype, longer, {x[0], nothing},
                 {.steps = std::vector<int64_t>(longer.size(), 1),
                  .offsets = std::vector<Dim>(longer.size())});
    }
    index = apply(Op::Minimum, apply(Op::Maximum, place, size(0)), size(max(rows - 1, 0)));
    const int is_here = apply(Op::Equal, place, index);
    const int found = add(Op::Gather, current_.dtype, current_.shape, x, current_.attributes);
    return add(Op::Select, current_.dtype, current_.shape, {is_here, found, nothing});
  }

  int compute(int position) {
    const Sharding& sharding = placed_.shardings[position];
    const Shape shape = sharding.shape_at(member_, current_.shape);
    const auto sharding_of = [&](int n) { return placed_.shardings[current_.operands[n]]; };
    const Op op = current_.op;
    std::vector<int> x;
    std::ranges::transform(current_.operands, std::back_inserter(x),
                           [&](int at) { return local_[at]; });
    if (op == Op::Copy) {
      return narrow(x[0], sharding.axis, sharding.bounds[member_], shape[sharding.axis]);
    }
    if (op == Op::Iota && sharding.is_split()) {
      return positions_from(sharding, shape);
    }
    if (op == Op::Slice && sharding.is_split() && sharding.axis == current_.attributes.axes[0]) {
      x[1] = size(start_at(member_, known_value(graph_[x[1]]).value_or(0),
                           current_.attributes.steps[0], sharding_of(0), sharding));
    }
    if (op == Op::Gather && sharding.is_partial()) {
      return look_up(std::move(x), sharding_of(0));
    }
    if ((op == Op::Gather || op == Op::Scatter) && sharding_of(0).is_split()) {
      const bool is_gather = op == Op::Gather;
      const int axis = is_gather ? sharding.axis : sharding_of(1).axis;
      const Shape positions = is_gather ? shape : graph_[x[1]].shape;
      Shape along(std::vector<int64_t>(positions.size() - axis, 1));
      along[0] = positions[axis];
      x[sharding_of(0).axis + (is_gather ? 1 : 2)] =
          reshape(add(Op::Iota, DType::Int64, {along[0]}, {}), along);
    }
    return add(op, current_.dtype, shape, std::move(x), current_.attributes);
  }

  const Placed& placed_;
  int member_;
  Graph graph_;
  /// What is being written, and the position here of each that has been.
  Instruction current_;
  std::unordered_map<int, int> local_;
  int number_ = 0;
};

}  // namespace

bool is_collective(const Placed& placed, int position) {
  const Instruction& self = placed.graph[position];
  return self.op == Op::Copy && !placed.shardings[self.operands[0]].is_whole();
}

Collective collective_at(const Placed& placed, int position) {
  const Instruction& self = placed.graph[position];
  const std::vector<int>& sources = placed.graph[self.operands[0]].operands;
  const bool has_partial_source = !sources.empty() && placed.shardings[sources[0]].is_partial();
  return {self.dtype,
          self.shape,
          placed.shardings[self.operands[0]],
          placed.shardings[position],
          has_partial_source,
          self.origin};
}

bool arrives_in_order(const Collective& collective) {
  return collective.is_all_reduce() || is_outermost(collective.from.axis, collective.shape);
}

Graph graph_of_member(const Placed& placed, std::span<const Step> steps,
                      std::span<const Root> roots, int member) {
  return MemberGraph(placed, member).write(steps, roots);
}

}  // namespace frit::graph
