#include "frit/ops/linalg.h"

#include <algorithm>
#include <array>

#include "api/nn/layer.h"
#include "api/ops/labelled.h"
#include "frit/ops/elementwise.h"

namespace frit {
namespace {

using api::Labelled;
using api::Labels;

/// The product of two labelled tensors, in their promoted dtype and with its axes in `order`.
Tensor product(std::string_view op, Labelled a, Labelled b, const Labels& order) {
  const DType dtype = api::product_type(op, std::array{a.tensor, b.tensor});
  a.tensor = api::widen(a.tensor, dtype);
  b.tensor = api::widen(b.tensor, dtype);
  return api::arrange(api::multiply(std::move(a), std::move(b), order), order).to(dtype);
}

Tensor sum_over_pairs(std::string_view op, const Tensor& a, const Tensor& b,
                      std::vector<int> a_axes, std::vector<int> b_axes) {
  if (a_axes.size() != b_axes.size()) {
    fail("{}: the axes [{}] and [{}] do not pair up: name as many of each operand", op,
         fmt::join(a_axes, ", "), fmt::join(b_axes, ", "));
  }
  a_axes = graph::normalize_axes(op, a_axes, a.shape());
  b_axes = graph::normalize_axes(op, b_axes, b.shape());
  Labels order = graph::first_axes(a.ndim() + b.ndim());
  Labels b_labels(order.begin() + a.ndim(), order.end());
  for (size_t pair = 0; pair < a_axes.size(); ++pair) {
    if (!api::can_pair(a.size(a_axes[pair]), b.size(b_axes[pair]))) {
      fail("{}: axis {} of {} and axis {} of {} are summed together, but differ in size", op,
           a_axes[pair], a.shape(), b_axes[pair], b.shape());
    }
    std::erase(order, a_axes[pair]);
    std::erase(order, b_labels[b_axes[pair]]);
    b_labels[b_axes[pair]] = a_axes[pair];
  }
  return product(op, {a, graph::first_axes(a.ndim())}, {b, b_labels}, order);
}

/// The axis of a right operand that a matrix product sums over.
int inner_axis(const Tensor& b) { return std::max(b.ndim() - 2, 0); }

void check_matmul(const Tensor& a, const Tensor& b) {
  if (a.ndim() == 0 || b.ndim() == 0) {
    fail("matmul: cannot multiply {} by {}: use * to scale by a 0-d tensor", a.shape(), b.shape());
  }
  if (!api::can_pair(a.size(-1), b.size(inner_axis(b)))) {
    fail("matmul: cannot multiply {} by {}: the inner sizes differ ({} and {}).{}", a.shape(),
         b.shape(), a.size(-1), b.size(inner_axis(b)),
         a.size(-1) == b.size(-1) ? "\nDid you mean to transpose the second operand?" : "");
  }
  for (int axis = -3; axis >= -std::min(a.ndim(), b.ndim()); --axis) {
    if (!graph::may_equal(a.size(axis), b.size(axis)) && a.size(axis) != 1 && b.size(axis) != 1) {
      fail("matmul: cannot multiply {} by {}: the batch sizes {} and {} differ, and neither is 1",
           a.shape(), b.shape(), a.size(axis), b.size(axis));
    }
  }
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  check_matmul(a, b);
  // Batch axes are labelled by their position from the end, where broadcasting aligns them.
  const auto batch_labels = [](int rank) {
    Labels labels;
    api::append_labels(labels, -rank, rank - 2);
    return labels;
  };
  enum : int { Row, Inner, Column };
  Labels left = batch_labels(a.ndim());
  Labels right = batch_labels(b.ndim());
  Labels result = batch_labels(std::max(a.ndim(), b.ndim()));
  if (a.ndim() > 1) {
    left.push_back(Row);
    result.push_back(Row);
  }
  left.push_back(Inner);
  right.push_back(Inner);
  if (b.ndim() > 1) {
    right.push_back(Column);
    result.push_back(Column);
  }
  return product("matmul", {a, std::move(left)}, {b, std::move(right)}, result);
}

Tensor linear(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias) {
  if (x.ndim() == 0 || weight.ndim() != 2 || !api::can_pair(x.size(-1), weight.size(1))) {
    fail(
        "linear: the input {} and the weight {} must be [..., In] and [Out, In]. For a weight of "
        "[In, Out], use matmul",
        x.shape(), weight.shape());
  }
  const DType dtype = api::product_type("linear", std::array{x, weight, bias.value_or(x)});
  Tensor y = matmul(api::widen(x, dtype), transpose(api::widen(weight, dtype)));
  if (bias) {
    api::require_broadcast("linear", "bias", *bias, y.shape());
    y += api::widen(*bias, dtype);
  }
  return y.to(dtype);
}

Tensor dot(const Tensor& a, const Tensor& b) {
  if (a.ndim() == 0 || b.ndim() == 0) {
    return a * b;
  }
  return sum_over_pairs("dot", a, b, {-1}, {inner_axis(b)});
}

Tensor outer(const Tensor& a, const Tensor& b) { return unsqueeze(flatten(a), 1) * flatten(b); }

Tensor tensordot(const Tensor& a, const Tensor& b, int count) {
  if (count < 0 || count > std::min(a.ndim(), b.ndim())) {
    fail("tensordot: cannot sum over {} axes of {} and {}", count, a.shape(), b.shape());
  }
  std::vector<int> last_axes;
  api::append_labels(last_axes, -count, count);
  return tensordot(a, b, last_axes, graph::first_axes(count));
}

Tensor tensordot(const Tensor& a, const Tensor& b, const std::vector<int>& a_axes,
                 const std::vector<int>& b_axes) {
  return sum_over_pairs("tensordot", a, b, a_axes, b_axes);
}

}  // namespace frit
