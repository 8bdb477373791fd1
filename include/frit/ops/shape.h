/// Views and joins. Inside a kernel they only rewrite indices, and a view of an evaluated tensor
/// shares its memory wherever strides can express it. A negative axis counts from the last.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "frit/axes.h"
#include "frit/tensor.h"

#pragma GCC visibility push(default)
namespace frit {

/// One size may be -1, and is then inferred.
Tensor reshape(const Tensor& x, const Shape& shape);
/// Merges the axes from `first` to `last`, both included.
Tensor flatten(const Tensor& x, int first = 0, int last = -1);
/// Splits one axis. One size may be -1.
Tensor unflatten(const Tensor& x, int axis, const Shape& sizes);
/// Drops those of the axes that have one element.
Tensor squeeze(const Tensor& x, const Axes& axes = {});
/// Inserts an axis of one element, which is `axis` of the result.
Tensor unsqueeze(const Tensor& x, int axis);
inline Tensor expand_dims(const Tensor& x, int axis) { return unsqueeze(x, axis); }

/// Axis i of the result is axis `axes[i]` of x.
Tensor permute(const Tensor& x, const std::vector<int>& axes);
inline Tensor transpose(const Tensor& x, const std::vector<int>& axes) { return permute(x, axes); }
/// Reverses the order of the axes.
Tensor transpose(const Tensor& x);
/// Swaps two axes.
Tensor transpose(const Tensor& x, int a, int b);
inline Tensor swapaxes(const Tensor& x, int a, int b) { return transpose(x, a, b); }
Tensor moveaxis(const Tensor& x, int from, int to);

/// Stretches axes of one element, and adds leading axes. A size of -1 keeps an axis as it is.
Tensor expand(const Tensor& x, const Shape& shape);
inline Tensor broadcast_to(const Tensor& x, const Shape& shape) { return expand(x, shape); }
/// Repeats the whole tensor along each axis. The counts are matched to the last axes.
Tensor tile(const Tensor& x, const Shape& counts);
/// Repeats each element. Without an axis, x is flattened first.
Tensor repeat_interleave(const Tensor& x, const Dim& count, int axis);
Tensor repeat_interleave(const Tensor& x, const Dim& count);

Tensor flip(const Tensor& x, const Axes& axes = {});
/// Moves elements toward higher positions, wrapping around. Without an axis, in row-major order.
Tensor roll(const Tensor& x, const Dim& shift, int axis);
Tensor roll(const Tensor& x, const Dim& shift);
/// Sliding windows: `axis` comes to count them, and a new last axis runs within one.
Tensor unfold(const Tensor& x, int axis, const Dim& size, int64_t step = 1);
/// Replaces two axes with a last one that runs over x[i, i + offset].
Tensor diagonal(const Tensor& x, const Dim& offset = 0, int row_axis = 0, int column_axis = 1);

/// Joins along an axis, in the promoted dtype.
Tensor concat(const std::vector<Tensor>& parts, int axis = 0);
inline Tensor cat(const std::vector<Tensor>& parts, int axis = 0) { return concat(parts, axis); }
inline Tensor concatenate(const std::vector<Tensor>& parts, int axis = 0) {
  return concat(parts, axis);
}
/// Joins along a new axis.
Tensor stack(const std::vector<Tensor>& parts, int axis = 0);
/// Pieces of the given size, as in PyTorch. The last may be shorter.
std::vector<Tensor> split(const Tensor& x, const Dim& size, int axis = 0);
/// Pieces of the given sizes, which add up to the axis.
std::vector<Tensor> split(const Tensor& x, const Shape& sizes, int axis = 0);
/// At most `count` pieces of equal size. The last may be shorter.
std::vector<Tensor> chunk(const Tensor& x, int64_t count, int axis = 0);
/// One tensor for each position of the axis, without that axis.
std::vector<Tensor> unbind(const Tensor& x, int axis = 0);

/// How many elements to add at the ends of an axis. A negative number crops.
struct Edges {
  Dim before = 0;
  Dim after = 0;
};

/// What extends `a b c` by two elements on the left.
enum class PadMode : uint8_t {
  Constant,   ///< 0 0 a b c
  Reflect,    ///< c b a b c
  Replicate,  ///< a a a b c
  Circular,   ///< b c a b c
};

/// NumPy's form, with edges for each axis: `pad(x, {{0, 0}, {1, 2}})`.
Tensor pad(const Tensor& x, const std::vector<Edges>& edges, const Scalar& value = 0);
Tensor pad(const Tensor& x, const std::vector<Edges>& edges, PadMode mode);
/// PyTorch's form, which starts from the last axis: `pad(x, {left, right, top, bottom})`.
Tensor pad(const Tensor& x, std::initializer_list<Dim> edges, const Scalar& value = 0);
Tensor pad(const Tensor& x, std::initializer_list<Dim> edges, PadMode mode);

}  // namespace frit
#pragma GCC visibility pop
