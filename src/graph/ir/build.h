/// One function per primitive: its meaning and its shape rule. Misuse throws frit::Error.
///
/// Nothing here promotes dtypes; the API does. Axes may be negative. A view of a node that is in
/// memory comes back in memory too, sharing its storage, wherever strides can express it. An op
/// that would change nothing may return its operand.
///
/// Symbolic sizes pass unless they are proved wrong, and each run checks the rest (shape_guards.h).
#pragma once

#include <optional>
#include <vector>

#include "graph/ir/node.h"

namespace frit::graph {

/// A Buffer with no memory: the input of a program that is being traced.
NodeRef placeholder(DType dtype, Shape shape, Device device = {});

/// A 0-d value, in `bits`. One that is `varying` is always a run-time argument of its kernels.
NodeRef constant(const Scalar& value, DType dtype, bool varying = false);

/// The int64 vector 0, 1, ..., count - 1.
NodeRef iota(const Dim& count);

/// The 0-d int64 value of a Dim, which is `offsets[0]`. For a constant Dim it is a Constant.
NodeRef size(const Dim& dim);

/// `x`, in a program that throws "<complaint>, for shape ..." where `dim` is negative. Unless that
/// is proved impossible, it is a Reshape with the Dim in `offsets`.
NodeRef require_not_negative(const NodeRef& x, const Dim& dim, const std::string& complaint);

/// The operands broadcast against each other, and share one dtype but for Select's condition.
NodeRef elementwise(Op op, std::vector<NodeRef> operands);
NodeRef cast(const NodeRef& x, DType dtype);
NodeRef bitcast(const NodeRef& x, DType dtype);

NodeRef reshape(const NodeRef& x, Shape shape);
/// Broadcasts, adding leading axes where needed.
NodeRef expand(const NodeRef& x, Shape shape);
/// Axis i of the result is axis `axes[i]` of x.
NodeRef permute(const NodeRef& x, const std::vector<int>& axes);

/// `count` positions of `axes[0]`: start, start + `steps[0]`, and so on, for any step but zero.
/// Operands: x, and the 0-d int64 start. A position outside the axis raises IndexError, here if the
/// start and the sizes are constants and otherwise when it runs.
NodeRef slice(const NodeRef& x, int axis, const NodeRef& start, const Dim& count, int64_t step = 1);

/// Sliding windows along `axes[0]`, with `steps` = {stride, dilation}. That axis comes to count the
/// windows that fit, and a new last axis runs within one: result[w, k] = x[w*stride + k*dilation].
NodeRef window(const NodeRef& x, int axis, const Dim& size, int64_t stride, int64_t dilation = 1);

/// Fill before, after and between the elements of one axis. A negative edge crops.
struct Padding {
  Dim before = 0;
  Dim after = 0;
  int64_t interior = 0;
};
/// One Padding per axis. Operands: x and the 0-d fill. Element i of axis a lands at
/// `offsets[a]` + i * `steps[a]`.
NodeRef pad(const NodeRef& x, const std::vector<Padding>& padding, const NodeRef& fill);

/// Joins along `axes[0]`.
NodeRef concat(std::vector<NodeRef> parts, int axis);

/// Combines over the sorted `axes`, which the result drops. The `combiner` is Add, Mul, Maximum or
/// Minimum, and an empty axis gives its identity. 16-bit floats are cast to float32 around it.
NodeRef reduce(Op combiner, const NodeRef& x, const std::vector<int>& axes);

/// The int64 position along `axes[0]`, which the result drops, of the first Maximum or Minimum.
/// NaN wins both.
NodeRef arg_reduce(Op combiner, const NodeRef& x, int axis);

/// Which axes of two operands correspond. Those not named are the left and the right axes.
struct ContractAxes {
  std::vector<int> lhs_batch = {};
  std::vector<int> rhs_batch = {};
  std::vector<int> lhs_reduced = {};
  std::vector<int> rhs_reduced = {};
};
/// Sums products over the reduced axes, giving [batch..., left..., right...]. The node's operands
/// are permuted to [batch..., left..., reduced...] and [batch..., reduced..., right...], and its
/// `axes` hold two counts: {batch, reduced}. 16-bit floats are cast to float32 around it.
NodeRef contract(const NodeRef& lhs, const NodeRef& rhs, const ContractAxes& axes);

/// The inclusive running `combiner` along `axes[0]`. Floats accumulate in float64.
NodeRef scan(Op combiner, const NodeRef& x, int axis);

/// The int64 positions of the first `count` elements along `axes[0]` in sorted order. It is stable,
/// `descending` too. NaN is the largest value, and the two zeros are equal.
NodeRef sort(const NodeRef& x, int axis, bool descending, const Dim& count);

/// result[p] = source[indices[0][p], indices[1][p], ...], with one integer tensor for each axis of
/// the source; they broadcast to the result's shape. An axis that is merely carried along takes a
/// reshaped iota, which costs nothing. With `wrap_negative` an index may count from the end.
/// An index outside its axis raises IndexError when it runs. Operands: source, indices.
NodeRef gather(const NodeRef& source, std::vector<NodeRef> indices, bool wrap_negative);

/// The bool `condition`, which raises an Error with the complaint where it is false, when it runs.
/// It is a Gather from one element, whose index is then out of range.
NodeRef require(const NodeRef& condition, const std::string& complaint);

/// `base`, with values[p] combined into position [indices[0][p], ...] for each p in row-major
/// order. The values and indices broadcast together. No combiner overwrites, which the node records
/// as Op::Store. 16-bit floats are cast to float32 around Add and Mul. Operands: base, values,
/// indices.
NodeRef scatter(std::optional<Op> combiner, const NodeRef& base, const NodeRef& values,
                std::vector<NodeRef> indices, bool wrap_negative);

/// A strided run of positions on one axis, from a 0-d int64 start.
struct Placement {
  int axis = 0;
  NodeRef start;
  int64_t step = 1;
};
/// `base` with one region replaced by `value`, which has the rank of the base and its extent on
/// each axis with no placement. The range is checked as for `slice`. Operands: base, value, and a
/// start for each of `axes` and `steps`.
NodeRef update(const NodeRef& base, const NodeRef& value, const std::vector<Placement>& placements);

/// The same value, in a row-major buffer, which may be that of x. Nothing fuses across it.
NodeRef contiguous(const NodeRef& x);
/// The same value on another device. If x is portable, and on the CPU or just `created`, the node
/// is `generated`: that device computes x itself, and no memory is copied. On a mesh it is whole.
NodeRef copy(const NodeRef& x, Device device, bool created = false);
/// The same, and on a mesh it lies as `split` says (sharding.h), or else as a second operand does.
NodeRef distribute(const NodeRef& x, Device device, Attributes split, const NodeRef& like = {});
/// The same value, through which no gradient flows.
NodeRef detach(const NodeRef& x);
/// Writes `value` over a placeholder's memory once all else has read it. It has no readers.
NodeRef store(const NodeRef& destination, const NodeRef& value);

}  // namespace frit::graph
