/// Distances between the rows of matrices.

#include <cmath>

#include "api/nn/layer.h"
#include "api/transforms/gradient.h"
#include "frit/ops/backward.h"
#include "frit/ops/creation.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/indexing.h"
#include "frit/ops/linalg.h"
#include "frit/ops/reduction.h"

namespace frit {
namespace {

/// The gradient of each difference, which is 0 where the norm has no derivative.
Tensor slopes(const Tensor& grad, const Tensor& differences, double p, const Tensor& distances) {
  const Tensor lengths = unsqueeze(distances, -1);
  const Tensor directed = sign(differences) * unsqueeze(grad, -1);
  const Tensor sizes = abs(differences);
  if (p == 0 || p == 1) {
    return p == 0 ? zeros_like(directed) : directed;
  }
  return std::isinf(p) ? where(sizes == lengths, directed, 0)
                       : where(sizes == 0, 0, directed * pow(sizes / lengths, p - 1));
}

Tensor lengths_of(std::string_view op, const Tensor& differences, double p) {
  if (!(p >= 0)) {
    fail("{}: p must be at least 0, not {}", op, p);
  }
  if (differences.numel() == 0) {
    return sum(differences, -1);
  }
  return api::with_gradient(
      vector_norm(differences, p, -1), differences,
      [=](const Tensor& g, const Tensor& x, const Tensor& y) { return slopes(g, x, p, y); });
}

/// [..., P, M] and [..., R, M] give [..., P, R, M].
Tensor all_differences(const Tensor& a, const Tensor& b) {
  api::require_floating("cdist", "input", a);
  if (a.ndim() < 2 || b.ndim() < 2 || !api::can_pair(a.size(-1), b.size(-1))) {
    fail("cdist: the operands {} and {} must be [..., P, M] and [..., R, M]", a.shape(), b.shape());
  }
  const Tensor left = unsqueeze(a, -2);
  const Tensor right = unsqueeze(b, -3);
  const DType dtype = api::result_type("cdist", {left, right});
  return api::widen(left, dtype) - api::widen(right, dtype);
}

/// The rows i < j of each pair, in order, and their difference.
struct Pairs {
  Tensor first;
  Tensor second;
  Tensor differences;
};

Pairs pairs_of(const Tensor& x) {
  api::require_floating("pdist", "input", x);
  if (x.ndim() != 2) {
    fail("pdist: the input must be a matrix, not {}: for a batch, use cdist", x.shape());
  }
  // Counted from the end, the pairs fill a triangle.
  const Dim count = x.size(0);
  const Tensor left = arange(count * (count - 1) / 2 - 1, -1, -1);
  const Tensor row = ((sqrt((left * 8 + 1).to(DType::Float64)) - 1) / 2).to(DType::Int64);
  const Tensor first = (count - 2) - row;
  const Tensor second = (count - 1) - (left - floor_divide(row * (row + 1), 2));
  const Tensor wide = api::widen(x, x.dtype());
  return {first, second, index_select(wide, 0, first) - index_select(wide, 0, second)};
}

}  // namespace

Tensor cdist(const Tensor& a, const Tensor& b, double p) {
  return lengths_of("cdist", all_differences(a, b), p).to(promote_types(a.dtype(), b.dtype()));
}

Tensor cdist_backward(const Tensor& grad, const Tensor& a, const Tensor& b, double p,
                      const Tensor& distances) {
  return sum(slopes(grad, all_differences(a, b), p, distances), -2);
}

Tensor pdist(const Tensor& x, double p) {
  return lengths_of("pdist", pairs_of(x).differences, p).to(x.dtype());
}

Tensor pdist_backward(const Tensor& grad, const Tensor& x, double p, const Tensor& distances) {
  const auto [first, second, differences] = pairs_of(x);
  const Tensor shares = slopes(grad, differences, p, distances);
  return index_add(index_add(zeros_like(x, shares.dtype()), 0, first, shares), 0, second, -shares);
}

}  // namespace frit
