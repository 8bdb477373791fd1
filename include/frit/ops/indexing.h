/// Reading and replacing parts of a tensor. A replacement returns the new value, and runs in place
/// if nothing can read the old one: `cache = slice_update(cache, key, 1, position)`. New values are
/// converted to the dtype of x. A bad index raises IndexError: at the call if it is a C++ number,
/// and on evaluation if it is in a tensor.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <vector>

#include "frit/operand.h"

#pragma GCC visibility push(default)
namespace frit {

// The axis of a slice is deduced, so that a list of one start, such as `{0}`, cannot pass as it.
namespace detail {
Tensor slice_axis(const Tensor& x, int axis, const std::optional<Dim>& start,
                  const std::optional<Dim>& stop, int64_t step);
Tensor update_axis(const Tensor& x, const Tensor& value, int axis, const Dim& start, int64_t step);
}  // namespace detail

/// Python's `start:stop:step` on one axis: negative bounds count from the end, bounds are clamped,
/// and `{}` leaves one out.
Tensor slice(const Tensor& x, std::integral auto axis, const std::optional<Dim>& start,
             const std::optional<Dim>& stop = {}, int64_t step = 1) {
  return detail::slice_axis(x, static_cast<int>(axis), start, stop, step);
}
/// The same on each of the first axes: `slice(x, {0, 2}, {4, 6})` is `x[0:4, 2:6]`.
Tensor slice(const Tensor& x, const Shape& starts, const Shape& stops,
             const std::vector<int64_t>& steps = {});

/// One position of an axis, without that axis. A negative index counts from the end.
Tensor select(const Tensor& x, int axis, const Dim& index);
/// `length` positions from `start`, all of which must exist. A negative start counts from the end.
Tensor narrow(const Tensor& x, int axis, const Dim& start, const Dim& length);
/// The start is a 0-d integer tensor that is not negative, and is read when the kernel runs.
Tensor narrow(const Tensor& x, int axis, const Tensor& start, const Dim& length);

/// x, with `value` at the positions start, start + step, ... of one axis. The value's size on that
/// axis says how many; on the others it broadcasts. The start is as for `narrow`.
Tensor slice_update(const Tensor& x, const Tensor& value, std::integral auto axis, const Dim& start,
                    int64_t step = 1) {
  return detail::update_axis(x, value, static_cast<int>(axis), start, step);
}
Tensor slice_update(const Tensor& x, const Tensor& value, int axis, const Tensor& start,
                    int64_t step = 1);
/// x, with `value` broadcast over `slice(x, starts, stops, steps)`.
Tensor slice_update(const Tensor& x, const Operand& value, const Shape& starts, const Shape& stops,
                    const std::vector<int64_t>& steps = {});

// As in NumPy, an index of these may be negative.

/// Replaces an axis with the axes of `indices`. Without an axis, x is flattened first.
Tensor take(const Tensor& x, const Tensor& indices, int axis);
Tensor take(const Tensor& x, const Tensor& indices);
/// result[i, j] = x[i, indices[i, j]] for axis 1. The other axes broadcast.
Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis);
/// NumPy's `x[i, j]` for integer tensors, which broadcast together. An undefined `Tensor()` stands
/// for `:`, as does each axis left over.
Tensor index(const Tensor& x, const std::vector<Tensor>& indices);
/// x after `x[i, j] = values`. Where positions repeat the last value stays, or all are added.
/// One index may be a bool mask instead, if all the positions that it picks get the same values.
Tensor index_put(const Tensor& x, const std::vector<Tensor>& indices, const Operand& values,
                 bool accumulate = false);
/// The same for the positions of x in row-major order. `source` has as many elements as `indices`.
Tensor put(const Tensor& x, const Tensor& indices, const Tensor& source, bool accumulate = false);
/// x, with `value` at the positions of an axis that `indices` names.
Tensor index_fill(const Tensor& x, int axis, const Tensor& indices, const Operand& value);

// As in PyTorch, an index of these cannot be negative.

/// The positions of an axis that a vector of indices names.
Tensor index_select(const Tensor& x, int axis, const Tensor& indices);
/// x, with position i of `source` added to position `indices[i]` of an axis.
Tensor index_add(const Tensor& x, int axis, const Tensor& indices, const Tensor& source);
/// result[i, j] = x[i, indices[i, j]] for axis 1. The result has the shape of the indices.
Tensor gather(const Tensor& x, int axis, const Tensor& indices);
/// x after `x[i, indices[i, j]] = source[i, j]` for axis 1. Where positions repeat the last stays.
Tensor scatter(const Tensor& x, int axis, const Tensor& indices, const Operand& source);
Tensor scatter_add(const Tensor& x, int axis, const Tensor& indices, const Operand& source);

enum class ScatterReduce : uint8_t { Sum, Prod, Mean, Max, Min };
/// Without `include_self`, a position that is written ignores its old value.
Tensor scatter_reduce(const Tensor& x, int axis, const Tensor& indices, const Operand& source,
                      ScatterReduce reduce, bool include_self = true);
/// As `index_add`, but they replace the positions, or reduce into them.
Tensor index_copy(const Tensor& x, int axis, const Tensor& indices, const Tensor& source);
Tensor index_reduce(const Tensor& x, int axis, const Tensor& indices, const Tensor& source,
                    ScatterReduce reduce, bool include_self = true);

/// x, with `source` over `diagonal(x, offset, row_axis, column_axis)`.
Tensor diagonal_scatter(const Tensor& x, const Tensor& source, const Dim& offset = 0,
                        int row_axis = 0, int column_axis = 1);
/// x, with the first elements of `source`, in row-major order, where the mask is true.
Tensor masked_scatter(const Tensor& x, const Tensor& mask, const Tensor& source);

}  // namespace frit
#pragma GCC visibility pop
