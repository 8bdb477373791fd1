#include "frit/ops/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "api/nn/layer.h"
#include "api/ops/primitive.h"
#include "api/transforms/gradient.h"
#include "frit/ops/creation.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/linalg.h"
#include "frit/ops/random.h"
#include "frit/ops/reduction.h"

namespace frit {
namespace {

constexpr std::string_view kAttention = "scaled_dot_product_attention";
constexpr double kMasked = -std::numeric_limits<double>::infinity();
constexpr int kHeadAxis = -3;

Dim heads_of(const Tensor& x) { return x.ndim() < -kHeadAxis ? Dim(1) : x.size(kHeadAxis); }

/// How many runs of query heads share a key head each, unless the heads simply broadcast.
std::optional<Dim> head_groups(const Tensor& query, const Tensor& key) {
  const Dim heads = heads_of(query);
  Dim groups = heads_of(key);
  if (heads == groups || heads == 1 || groups == 1) {
    return std::nullopt;
  }
  if (groups == 0 || heads % groups != 0) {
    fail("{}: the {} heads of the query {} are not a multiple of the {} heads of the key {}",
         kAttention, heads, query.shape(), groups, key.shape());
  }
  return groups;
}

/// Splits the head axis into groups and the heads within one. A single head still broadcasts.
Tensor split_heads(const Tensor& x, const Dim& groups) {
  if (heads_of(x) == 1) {
    return x.ndim() < -kHeadAxis ? x : unsqueeze(x, kHeadAxis);
  }
  return unflatten(x, kHeadAxis, {groups, heads_of(x) / groups});
}

/// Checks the operands against each other, and returns [..., H, L, S].
Shape scores_shape(const Tensor& query, const Tensor& key, const Tensor& value) {
  if (std::min({query.ndim(), key.ndim(), value.ndim()}) < 2 ||
      !api::can_pair(query.size(-1), key.size(-1)) ||
      !api::can_pair(key.size(-2), value.size(-2))) {
    fail("{}: the query {}, key {} and value {} must be [..., L, E], [..., S, E] and [..., S, V]",
         kAttention, query.shape(), key.shape(), value.shape());
  }
  const auto leading = [](const Tensor& x) {
    return Shape(x.shape().begin(), x.shape().end() - 2);
  };
  Shape shape = graph::broadcast_shapes(kAttention, leading(key), leading(value));
  if (head_groups(query, key)) {
    shape.back() = heads_of(query);
  }
  shape = graph::broadcast_shapes(kAttention, leading(query), shape);
  shape.insert(shape.end(), {query.size(-2), key.size(-2)});
  return shape;
}

Tensor scaled_by_width(const Tensor& scores, const Dim& width) {
  const Dim divisor = max(width, 1);
  return divisor.is_constant() ? scores * (1 / std::sqrt(static_cast<double>(divisor.value())))
                               : scores * reciprocal(sqrt(api::widen(divisor, DType::Float64)));
}

Tensor apply_masks(Tensor scores, const std::optional<Tensor>& mask, bool is_causal) {
  if (mask) {
    scores = mask->dtype() == DType::Bool ? where(*mask, scores, kMasked)
                                          : scores + mask->to(scores.dtype());
  }
  if (is_causal) {
    const Tensor is_earlier = arange(scores.size(-1)) <= unsqueeze(arange(scores.size(-2)), 1);
    scores = where(is_earlier, scores, kMasked);
  }
  return scores;
}

/// softmax(scores) * value, and zero for a row that is all masked.
Tensor weighted_values(const Tensor& scores, const Tensor& value, double dropout_probability) {
  const Tensor peak = api::peak_along(scores, -1);
  const Tensor weights = exp(scores - where(peak == kMasked, 0, peak));
  // A row's peak has weight 1, so only a row with no weight at all sums to less.
  Tensor summed = sum(weights, -1, true);
  const Tensor total = api::differentiated_as(maximum(summed, 1), [&] { return summed; });
  return matmul(dropout(weights, dropout_probability), value) * reciprocal(total);
}

/// What the infinities and NaNs among the values add to each of some queries, which see only the
/// values up to their own position. In the product they would meet the zero weights of the others.
Tensor visible_non_finite(const Tensor& value, const Dim& queries) {
  const Tensor at = api::positions(value.size(-2), 1);
  const auto from_first = [&](const Tensor& is_not, double infinity) {
    const Tensor first = api::wrap(graph::reduce(
        graph::Op::Minimum, api::node_of(where(is_not, queries, at).to(DType::Int32)), {-2}));
    return where(unsqueeze(first, -2) <= api::positions(queries, 1).to(DType::Int32), infinity, 0);
  };
  return from_first(value < -kMasked, -kMasked) + from_first(value > kMasked, kMasked);
}

}  // namespace

Tensor embedding(const Tensor& indices, const Tensor& weight) {
  if (!is_integer(indices.dtype()) || weight.ndim() != 2) {
    fail(
        "embedding: takes integer indices and then a weight of [Count, Width], not {} {} and {} {}",
        indices.dtype(), indices.shape(), weight.dtype(), weight.shape());
  }
  const graph::NodeRef rows = api::node_of(unsqueeze(indices, -1));
  return api::wrap(graph::gather(api::node_of(weight), {rows, graph::iota(weight.size(1))}, false));
}

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const std::optional<Tensor>& mask, double dropout_probability,
                                    bool is_causal, std::optional<double> scale) {
  api::require_floating(kAttention, "query", query);
  api::require_probability(kAttention, "dropout probability", dropout_probability);
  const Shape shape = scores_shape(query, key, value);
  if (mask) {
    if (is_integer(mask->dtype())) {
      fail("{}: the mask is bool or floating, not {}: compare it with 0", kAttention,
           mask->dtype());
    }
    api::require_broadcast(kAttention, "mask", *mask, shape);
  }
  const DType dtype = promote_types(query.dtype(), promote_types(key.dtype(), value.dtype()));
  const std::optional<Dim> groups = head_groups(query, key);
  const auto grouped = [&](const Tensor& x) { return groups ? split_heads(x, *groups) : x; };
  const auto prepared = [&](const Tensor& x) { return grouped(api::widen(x, dtype)); };

  Tensor scores = matmul(prepared(query), transpose(prepared(key), -1, -2));
  scores = scale ? scores * *scale : scaled_by_width(scores, query.size(-1));
  scores = apply_masks(scores, mask ? std::optional(grouped(*mask)) : std::nullopt, is_causal);
  Tensor values = prepared(value);
  const Tensor finite =
      api::differentiated_as(where(isfinite(values), values, 0), [&] { return values; });
  Tensor result = weighted_values(scores, is_causal ? finite : values, dropout_probability);
  result = (is_causal ? result + visible_non_finite(values, query.size(-2)) : result).to(dtype);
  return groups ? flatten(result, kHeadAxis - 1, kHeadAxis) : result;
}

}  // namespace frit
