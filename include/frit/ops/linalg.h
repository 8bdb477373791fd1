/// Products and distances. Operands of different dtypes are promoted, and 16-bit floats are summed
/// in float32.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "frit/tensor.h"

#pragma GCC visibility push(default)
namespace frit {

/// [..., M, K] times [..., K, N] gives [..., M, N], and the leading axes broadcast. A vector stands
/// for one row on the left or one column on the right, and that axis is left out of the result.
Tensor matmul(const Tensor& a, const Tensor& b);

/// x times the transpose of `weight`, plus `bias`: [..., In], [Out, In] and [Out] give [..., Out].
Tensor linear(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias = {});

/// The inner product of two vectors. For other ranks it is NumPy's `dot`: a sum over the last axis
/// of `a` and the last but one of `b`.
Tensor dot(const Tensor& a, const Tensor& b);

/// result[i, j] = a[i] * b[j], with both operands flattened.
Tensor outer(const Tensor& a, const Tensor& b);

/// Sums products over the last `count` axes of `a` and the first `count` of `b`, or over the axes
/// named. The result has the other axes of `a` and then those of `b`.
Tensor tensordot(const Tensor& a, const Tensor& b, int count = 2);
Tensor tensordot(const Tensor& a, const Tensor& b, const std::vector<int>& a_axes,
                 const std::vector<int>& b_axes);

/// A sum of products in Einstein's notation, such as "bij,bjk->bik". "..." stands for axes that
/// broadcast, and a letter repeated within an operand takes a diagonal. With no "->" the result has
/// the letters that appear once, in ASCII order. The smallest products are formed first.
Tensor einsum(std::string_view equation, std::span<const Tensor> operands);
inline Tensor einsum(std::string_view equation, std::initializer_list<Tensor> operands) {
  return einsum(equation, std::span<const Tensor>(operands.begin(), operands.size()));
}
template <std::same_as<Tensor>... Rest>
Tensor einsum(std::string_view equation, const Tensor& first, const Rest&... rest) {
  return einsum(equation, {first, rest...});
}

/// The p-norm of the difference of each row of `a` and each row of `b`: [..., P, M] and [..., R, M]
/// give [..., P, R], and the leading axes broadcast.
Tensor cdist(const Tensor& a, const Tensor& b, double p = 2);
/// The same for each pair of rows i < j of one matrix, as a vector in row-major order.
Tensor pdist(const Tensor& x, double p = 2);

}  // namespace frit
#pragma GCC visibility pop
