#include "graph/sharding/cuts.h"

#include <algorithm>

#include "graph/ir/shape.h"
#include "graph/symbolic/symbolic.h"

namespace frit::graph {
namespace {

constexpr int kNone = -1;

/// Axes that run together. An operand with none is whole, and a result with none is partial.
struct Link {
  std::vector<int> operands;
  int result = kNone;
};

Dim product(const Shape& shape, int first, int end) {
  return Shape(shape.begin() + first, shape.begin() + end).numel();
}

class Links {
 public:
  Links(const Graph& graph, const Instruction& self)
      : graph_(graph), self_(self), axes_(self.attributes.axes) {}

  std::vector<Link> list() && {
    if (self_.op == Op::Reshape) {
      add_for_reshape();
    } else if (self_.op == Op::Reduce || self_.op == Op::ArgReduce) {
      add_for_reduction();
    } else if (self_.op == Op::Contract) {
      add_for_contract();
    } else if (self_.op == Op::Gather || self_.op == Op::Scatter) {
      add_for_indexing();
    } else if (self_.op != Op::Buffer) {
      add_for_kept_axes();
    }
    return std::move(list_);
  }

 private:
  const Instruction& operand(size_t n) const { return graph_[self_.operands[n]]; }

  /// For the operands from `first` on, which broadcast to `shape`.
  std::vector<int> broadcast_along(int axis, const Shape& shape, size_t first = 0) const {
    std::vector<int> axes(self_.operands.size(), kNone);
    for (size_t n = first; n < axes.size(); ++n) {
      const int own = axis - shape.rank() + operand(n).shape.rank();
      axes[n] = own >= 0 && (operand(n).shape[own] != 1 || shape[axis] == 1) ? own : kNone;
    }
    return axes;
  }

  void add_for_kept_axes() {
    const Attributes& attributes = self_.attributes;
    for (int axis = 0; axis < self_.shape.rank(); ++axis) {
      const bool is_named = std::ranges::count(axes_, axis) != 0 && self_.op != Op::Copy;
      const bool is_padded =
          self_.op == Op::Pad && (attributes.offsets[axis] != 0 || attributes.steps[axis] != 1 ||
                                  self_.shape[axis] != operand(0).shape[axis]);
      if (self_.op == Op::Permute) {
        list_.push_back({{axes_[axis]}, axis});
      } else if (self_.op == Op::Window) {
        if (!is_named && axis < operand(0).shape.rank()) {
          list_.push_back({{axis}, axis});
        }
      } else if (!is_named && !is_padded) {
        list_.push_back({broadcast_along(axis, self_.shape), axis});
      }
    }
  }

  /// Two axes run together if as many elements come before each.
  void add_for_reshape() {
    const Shape& from = operand(0).shape;
    for (int old_axis = 0; old_axis < from.rank() && from.numel() != 0; ++old_axis) {
      for (int axis = self_.shape.rank() - 1; axis >= 0; --axis) {
        if (product(from, 0, old_axis) == product(self_.shape, 0, axis)) {
          list_.push_back({{old_axis}, axis});
        }
      }
    }
  }

  void add_for_reduction() {
    for (int axis = 0, kept = 0; axis < operand(0).shape.rank(); ++axis) {
      if (std::ranges::count(axes_, axis) == 0) {
        list_.push_back({{axis}, kept++});
      } else if (self_.op == Op::Reduce) {
        list_.push_back({{axis}});
      }
    }
  }

  void add_for_contract() {
    const int batch = axes_[0];
    const int reduced = axes_[1];
    const int kept = operand(0).shape.rank() - reduced;
    for (int axis = 0; axis < self_.shape.rank(); ++axis) {
      const int right = axis < batch ? axis : axis < kept ? kNone : axis - kept + batch + reduced;
      list_.push_back({{axis < kept ? axis : kNone, right}, axis});
    }
    for (int axis = 0; axis < reduced; ++axis) {
      list_.push_back({{kept + axis, batch + axis}});
    }
  }

  /// Whether an index is 0, 1, 2, ... along an axis of the positions, and the same along the rest.
  bool counts_along(const Instruction* index, int axis, const Shape& positions) const {
    index = index->op == Op::Expand ? &graph_[index->operands[0]] : index;
    const Instruction& source = index->op == Op::Reshape ? graph_[index->operands[0]] : *index;
    const int own = axis - positions.rank() + index->shape.rank();
    return source.op == Op::Iota && own >= 0 && source.shape[0] == positions[axis] &&
           index->shape[own] == positions[axis];
  }

  bool adds_to_zeros() const {
    const Instruction& base =
        operand(0).op == Op::Expand ? graph_[operand(0).operands[0]] : operand(0);
    return self_.attributes.combiner == Op::Add && base.op == Op::Constant &&
           base.attributes.bits == 0;
  }

  void add_for_indexing() {
    const bool is_gather = self_.op == Op::Gather;
    const Shape& positions = is_gather ? self_.shape : operand(1).shape;
    const Shape& indexed = operand(0).shape;
    for (int axis = 0; axis < positions.rank(); ++axis) {
      const std::vector<int> axes = broadcast_along(axis, positions, 1);
      for (int carried = 0; carried < indexed.rank(); ++carried) {
        const int index = carried + (is_gather ? 1 : 2);
        if (indexed[carried] == positions[axis] && counts_along(&operand(index), axis, positions)) {
          list_.push_back({axes, is_gather ? axis : carried});
          list_.back().operands[0] = carried;
          list_.back().operands[index] = kNone;
        }
      }
      if (is_gather || adds_to_zeros()) {
        list_.push_back({axes, is_gather ? axis : kNone});
      }
    }
    for (int axis = 0; axis < indexed.rank() && is_gather && size_of(self_.dtype) >= 4; ++axis) {
      list_.push_back({std::vector(self_.operands.size(), kNone)});
      list_.back().operands[0] = axis;
    }
  }

  const Graph& graph_;
  const Instruction& self_;
  const std::vector<int>& axes_;
  std::vector<Link> list_;
};

/// The bounds on an axis of another shape that part the same elements, if there are any.
std::optional<Shape> reshaped(const Sharding& split, const Shape& from, int axis, const Shape& to) {
  Shape bounds;
  for (const Dim& bound : split.bounds) {
    const std::optional<Dim> quotient = exact_quotient(
        bound * product(from, split.axis + 1, from.rank()), product(to, axis + 1, to.rank()));
    if (!quotient) {
      return std::nullopt;
    }
    bounds.push_back(*quotient);
  }
  return bounds.back() == to[axis] ? std::optional(bounds) : std::nullopt;
}

/// Each member keeps the positions that it has, however few.
std::vector<Cut> cuts_of_slice(const Graph& graph, const Instruction& self, const Sharding& split) {
  const std::optional<Dim> start = known_value(graph[self.operands[1]]);
  const Dim& count = self.shape[split.axis];
  const int64_t step = self.attributes.steps[0];
  if (!start || step < 0 || !is_constant(Shape{*start, count}) || !is_constant(split.bounds) ||
      *start < 0 || *start + (count - 1) * step >= split.bounds.back()) {
    return {};
  }
  Sharding result = split;
  for (Dim& bound : result.bounds) {
    bound = min(max(bound - *start + step - 1, 0) / step, count);
  }
  return {{{split, {}}, result}};
}

}  // namespace

std::vector<Cut> cuts_with(const Graph& graph, const Instruction& self, int operand,
                           const Sharding& split) {
  if (self.op == Op::Slice && operand == 0 && split.axis == self.attributes.axes[0]) {
    return cuts_of_slice(graph, self, split);
  }
  const auto along = [&](int axis) {
    return axis == kNone ? Sharding() : Sharding{Sharding::Kind::Split, axis, split.bounds};
  };
  std::vector<Cut> cuts;
  for (const Link& link : Links(graph, self).list()) {
    if ((operand == kResult ? link.result : link.operands[operand]) != split.axis) {
      continue;
    }
    Cut cut{.result = link.result != kNone ? along(link.result)
                                           : Sharding{.kind = Sharding::Kind::Partial,
                                                      .combiner = self.attributes.combiner}};
    std::ranges::transform(link.operands, std::back_inserter(cut.operands), along);
    if (self.op == Op::Reshape) {
      const Shape& from = graph[self.operands[0]].shape;
      Sharding& other = operand == kResult ? cut.operands[0] : cut.result;
      const auto bounds = operand == kResult ? reshaped(split, self.shape, other.axis, from)
                                             : reshaped(split, from, other.axis, self.shape);
      if (!bounds) {
        continue;
      }
      other.bounds = *bounds;
    }
    cuts.push_back(std::move(cut));
  }
  return cuts;
}

Dim start_at(int member, const Dim& start, int64_t step, const Sharding& operand,
             const Sharding& result) {
  return result.bounds[member] == result.bounds[member + 1]
             ? Dim(0)
             : start + result.bounds[member] * step - operand.bounds[member];
}

}  // namespace frit::graph
