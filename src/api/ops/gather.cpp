/// Reading and replacing the positions that tensors of indices name.

#include <algorithm>
#include <functional>

#include "api/nn/layer.h"
#include "api/ops/primitive.h"
#include "frit/ops/creation.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/indexing.h"
#include "frit/ops/reduction.h"

namespace frit {
namespace {

using graph::Op;

/// Some positions of a tensor: an index for each of its axes, and the shape that they broadcast to.
struct Selection {
  std::vector<graph::NodeRef> indices;
  Shape shape;
  bool wrap_negative = false;
};

Tensor read(const Tensor& x, const Selection& selection) {
  return api::wrap(graph::gather(api::node_of(x), selection.indices, selection.wrap_negative));
}

Tensor write(std::string_view op, std::optional<Op> combiner, const Tensor& x,
             const Selection& selection, const Operand& values) {
  if (values.is_tensor()) {
    api::require_broadcast(op, "value", values.tensor(), selection.shape);
  }
  return api::wrap(graph::scatter(combiner, api::node_of(x), api::fill_value(op, values, x.dtype()),
                                  selection.indices, selection.wrap_negative));
}

void require_integers(std::string_view op, const Tensor& indices) {
  if (!is_integer(indices.dtype())) {
    fail("{}: indices are integers, not {}: {}", op, indices.dtype(),
         indices.dtype() == DType::Bool ? "for a mask, use where or masked_fill"
                                        : "convert them with to(DType::Int64)");
  }
}

/// NumPy's rule. The index tensors broadcast to one block of axes, which stands where they stood if
/// they were neighbours, and otherwise first.
Selection select_by_axes(std::string_view op, const Shape& shape, std::vector<Tensor> indices,
                         bool wrap_negative) {
  if (indices.size() > shape.size()) {
    fail("{}: shape {} takes at most {} indices, not {}", op, shape, shape.size(), indices.size());
  }
  indices.resize(shape.size());
  Shape block;
  std::vector<int> indexed;
  Selection selection{.wrap_negative = wrap_negative};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (indices[axis].defined()) {
      require_integers(op, indices[axis]);
      block = graph::broadcast_shapes(op, block, indices[axis].shape());
      indexed.push_back(axis);
    } else {
      selection.shape.push_back(shape[axis]);
    }
  }
  const bool neighbours = !indexed.empty() && indexed.back() - indexed[0] < std::ssize(indexed);
  const int leading = neighbours ? indexed[0] : 0;
  const int trailing = selection.shape.rank() - leading;
  selection.shape.insert(selection.shape.begin() + leading, block.begin(), block.end());

  int whole_axes_left = leading + trailing;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const Tensor index =
        indices[axis].defined()
            ? api::with_trailing_axes(indices[axis], trailing)
            : api::positions(shape[axis], --whole_axes_left + (axis < leading ? block.rank() : 0));
    selection.indices.push_back(api::node_of(index));
  }
  return selection;
}

Selection select_on_axis(std::string_view op, const Tensor& x, int axis, const Tensor& indices,
                         bool wrap_negative) {
  require_integers(op, indices);
  std::vector<Tensor> by_axis(graph::normalize_axis(op, axis, x.shape()));
  by_axis.push_back(indices);
  return select_by_axes(op, x.shape(), std::move(by_axis), wrap_negative);
}

Selection select_by_vector(std::string_view op, const Tensor& x, int axis, const Tensor& indices) {
  if (indices.ndim() > 1) {
    fail("{}: the indices are a vector, not {}: flatten them, or use take", op, indices.shape());
  }
  return select_on_axis(op, x, axis, flatten(indices), false);
}

/// The axis, once `indices` is known to have as many as x.
int axis_for_elements(std::string_view op, const Tensor& x, int axis, const Tensor& indices) {
  require_integers(op, indices);
  if (indices.ndim() != x.ndim()) {
    fail("{}: the indices {} must have as many axes as the input {}", op, indices.shape(),
         x.shape());
  }
  return graph::normalize_axis(op, axis, x.shape());
}

/// `indices` on one axis, and on each other axis the first `extents[axis]` positions.
std::vector<graph::NodeRef> beside_positions(const Shape& extents, int axis,
                                             const Tensor& indices) {
  std::vector<graph::NodeRef> nodes(extents.size());
  for (int other = 0; other < extents.rank(); ++other) {
    nodes[other] = api::node_of(
        other == axis ? indices : api::positions(extents[other], extents.rank() - 1 - other));
  }
  return nodes;
}

/// PyTorch's rule for gather and scatter: one position for each element of `indices`.
Selection select_elements(std::string_view op, const Tensor& x, int axis, const Tensor& indices) {
  axis = axis_for_elements(op, x, axis, indices);
  for (int other = 0; other < x.ndim(); ++other) {
    if (other != axis && api::surely_less(x.size(other), indices.size(other))) {
      fail("{}: the indices {} are larger than the input {} on axis {}, which only axis {} may be",
           op, indices.shape(), x.shape(), other, axis);
    }
  }
  return {beside_positions(indices.shape(), axis, indices), indices.shape()};
}

/// A scatter reads only the corner of its source that its indices cover.
Tensor covered_source(std::string_view op, const Operand& source, const Shape& covered,
                      DType dtype) {
  Tensor values = api::wrap(api::fill_value(op, source, dtype));
  if (values.ndim() == 0) {
    return values;
  }
  if (!std::ranges::equal(values.shape(), covered, std::not_fn(api::surely_less))) {
    fail("{}: the source {} must have the axes of the indices {}, and be no smaller on any", op,
         values.shape(), covered);
  }
  for (int axis = 0; axis < covered.rank(); ++axis) {
    values = api::strided(values, axis, 0, covered[axis]);
  }
  return values;
}

Tensor scatter_with(std::string_view op, std::optional<Op> combiner, const Tensor& x, int axis,
                    const Tensor& indices, const Operand& source) {
  const Selection selection = select_elements(op, x, axis, indices);
  return write(op, combiner, x, selection, covered_source(op, source, selection.shape, x.dtype()));
}

Tensor combine_into(std::string_view op, Op combiner, const Tensor& x, const Selection& selection,
                    const Operand& values, bool include_self) {
  const Scalar identity = graph::from_bits(graph::identity_of(combiner, x.dtype()), x.dtype());
  const Tensor base = include_self ? x : write(op, {}, x, selection, identity);
  return write(op, combiner, base, selection, values);
}

Tensor average_into(std::string_view op, const Tensor& x, const Selection& selection,
                    const Tensor& values, bool include_self) {
  if (x.dtype() == DType::Bool) {
    fail("{}: a mean is not defined for bool: convert the input with to(dtype)", op);
  }
  const Tensor totals =
      combine_into(op, Op::Add, api::widen(x, x.dtype()), selection, values, include_self);
  const Tensor counts =
      combine_into(op, Op::Add, ones_like(x, DType::Int64), selection, 1, include_self);
  return (is_floating(x.dtype()) ? totals / counts : floor_divide(totals, counts)).to(x.dtype());
}

Tensor reduce_into(std::string_view op, ScatterReduce reduce, const Tensor& x,
                   const Selection& selection, const Tensor& values, bool include_self) {
  switch (reduce) {
    case ScatterReduce::Sum:
      return combine_into(op, Op::Add, x, selection, values, include_self);
    case ScatterReduce::Prod:
      return combine_into(op, Op::Mul, x, selection, values, include_self);
    case ScatterReduce::Mean:
      return average_into(op, x, selection, values, include_self);
    case ScatterReduce::Max:
      return combine_into(op, Op::Maximum, x, selection, values, include_self);
    case ScatterReduce::Min:
      return combine_into(op, Op::Minimum, x, selection, values, include_self);
  }
  fail("{}: {} is not a ScatterReduce", op, static_cast<int>(reduce));
}

/// The positions of an axis that a vector names, which `source` must fill.
Selection select_for_source(std::string_view op, const Tensor& x, int axis, const Tensor& indices,
                            const Tensor& source) {
  Selection selection = select_by_vector(op, x, axis, indices);
  api::require_shape(op, "source", source, selection.shape);
  return selection;
}

/// `x[mask] = values` for a mask of the axes from `first` on. It is a select, since the number of
/// positions that it picks is not known.
Tensor put_under_mask(const Tensor& x, int first, const Tensor& mask, const Operand& given,
                      bool accumulate) {
  const std::string_view op = "index_put";
  const auto covered = x.shape().begin() + std::min(first, x.ndim());
  const auto rest = x.shape().begin() + std::min(first + mask.ndim(), x.ndim());
  api::require_shape(op, "mask", mask, {covered, rest});
  const Shape each(rest, x.shape().end());
  Tensor values = api::wrap(api::fill_value(op, given, x.dtype()));
  while (values.ndim() > each.rank() && values.size(0) == 1) {
    values = squeeze(values, 0);
  }
  api::require_broadcast(op, "value for each position that a mask picks", values, each);
  return where(api::with_trailing_axes(mask, each.rank()), accumulate ? x + values : values, x);
}

}  // namespace

Tensor Tensor::operator[](const Tensor& indices) const { return index(*this, {indices}); }
Tensor Tensor::operator[](const std::vector<Tensor>& indices) const {
  return index(*this, indices);
}

Tensor take(const Tensor& x, const Tensor& indices, int axis) {
  return read(x, select_on_axis("take", x, axis, indices, true));
}

Tensor take(const Tensor& x, const Tensor& indices) { return take(flatten(x), indices, 0); }

Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis) {
  const std::string_view op = "take_along_axis";
  axis = axis_for_elements(op, x, axis, indices);
  Shape others = x.shape();
  others[axis] = 1;
  return read(x, {beside_positions(x.shape(), axis, indices),
                  graph::broadcast_shapes(op, others, indices.shape()), true});
}

Tensor index(const Tensor& x, const std::vector<Tensor>& indices) {
  return read(x, select_by_axes("index", x.shape(), indices, true));
}

Tensor index_put(const Tensor& x, const std::vector<Tensor>& indices, const Operand& values,
                 bool accumulate) {
  const auto first = std::ranges::find_if(indices, &Tensor::defined);
  if (std::ranges::count_if(indices, &Tensor::defined) == 1 && first->dtype() == DType::Bool) {
    return put_under_mask(x, static_cast<int>(first - indices.begin()), *first, values, accumulate);
  }
  return write("index_put", accumulate ? std::optional(Op::Add) : std::nullopt, x,
               select_by_axes("index_put", x.shape(), indices, true), values);
}

Tensor put(const Tensor& x, const Tensor& indices, const Tensor& source, bool accumulate) {
  const Tensor elements = flatten(x);
  const Selection selection = select_on_axis("put", elements, 0, flatten(indices), true);
  api::require_shape("put", "flattened source", flatten(source), selection.shape);
  const auto combiner = accumulate ? std::optional(Op::Add) : std::nullopt;
  return reshape(write("put", combiner, elements, selection, flatten(source)), x.shape());
}

Tensor index_fill(const Tensor& x, int axis, const Tensor& indices, const Operand& value) {
  const std::string_view op = "index_fill";
  return write(op, {}, x, select_on_axis(op, x, axis, flatten(indices), true), value);
}

Tensor index_select(const Tensor& x, int axis, const Tensor& indices) {
  return read(x, select_by_vector("index_select", x, axis, indices));
}

Tensor index_add(const Tensor& x, int axis, const Tensor& indices, const Tensor& source) {
  const std::string_view op = "index_add";
  return write(op, Op::Add, x, select_for_source(op, x, axis, indices, source), source);
}

Tensor index_copy(const Tensor& x, int axis, const Tensor& indices, const Tensor& source) {
  const std::string_view op = "index_copy";
  return write(op, {}, x, select_for_source(op, x, axis, indices, source), source);
}

Tensor index_reduce(const Tensor& x, int axis, const Tensor& indices, const Tensor& source,
                    ScatterReduce reduce, bool include_self) {
  const std::string_view op = "index_reduce";
  return reduce_into(op, reduce, x, select_for_source(op, x, axis, indices, source),
                     source.to(x.dtype()), include_self);
}

Tensor gather(const Tensor& x, int axis, const Tensor& indices) {
  return read(x, select_elements("gather", x, axis, indices));
}

Tensor scatter(const Tensor& x, int axis, const Tensor& indices, const Operand& source) {
  return scatter_with("scatter", {}, x, axis, indices, source);
}

Tensor scatter_add(const Tensor& x, int axis, const Tensor& indices, const Operand& source) {
  return scatter_with("scatter_add", Op::Add, x, axis, indices, source);
}

Tensor scatter_reduce(const Tensor& x, int axis, const Tensor& indices, const Operand& source,
                      ScatterReduce reduce, bool include_self) {
  const std::string_view op = "scatter_reduce";
  const Selection selection = select_elements(op, x, axis, indices);
  return reduce_into(op, reduce, x, selection,
                     covered_source(op, source, selection.shape, x.dtype()), include_self);
}

Tensor diagonal_scatter(const Tensor& x, const Tensor& source, const Dim& offset, int row_axis,
                        int column_axis) {
  const std::string_view op = "diagonal_scatter";
  const std::vector<int> pair =
      graph::normalize_axes(op, std::vector{row_axis, column_axis}, x.shape());
  const Shape shape = diagonal(x, offset, row_axis, column_axis).shape();
  api::require_shape(op, "source", source, shape);
  Selection selection{.shape = source.shape()};
  int trailing = shape.rank();
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const Tensor index = axis == pair[0] || axis == pair[1]
                             ? arange(source.size(-1)) + max(axis == pair[0] ? -offset : offset, 0)
                             : api::positions(x.size(axis), --trailing);
    selection.indices.push_back(api::node_of(index));
  }
  return write(op, {}, x, selection, source);
}

Tensor masked_scatter(const Tensor& x, const Tensor& mask, const Tensor& source) {
  if (mask.dtype() != DType::Bool) {
    fail("masked_scatter: the mask is bool, not {}: compare it with zero", mask.dtype());
  }
  const Tensor picked =
      expand(mask, graph::broadcast_shapes("masked_scatter", x.shape(), mask.shape()));
  const Tensor ranks = reshape(cumsum(flatten(picked), 0), picked.shape());
  // A spare element stands in where none has been picked yet, as the source may be empty.
  return where(picked, take(pad(flatten(source.to(x.dtype())), {1, 0}), ranks), x);
}

}  // namespace frit
