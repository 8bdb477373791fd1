#include "frit/ops/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "api/nn/layer.h"
#include "api/ops/labelled.h"
#include "api/ops/primitive.h"
#include "api/transforms/gradient.h"
#include "frit/ops/backward.h"
#include "frit/ops/creation.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/indexing.h"
#include "frit/ops/linalg.h"
#include "frit/ops/random.h"
#include "frit/ops/reduction.h"
#include "graph/sharding/members.h"
#include "schedule/attention/recomputing.h"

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
  if (groups == 0 || !graph::may_equal(heads % groups, 0)) {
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

Tensor up_to_diagonal(const Tensor& x, double fill) {
  return where(arange(x.size(-1)) <= unsqueeze(arange(x.size(-2)), 1), x, fill);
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

/// transposed a * b, summed over the leading axes along which a tensor of `shape` was stretched.
Tensor transposed_product(const Tensor& a, const Tensor& b, const Shape& shape) {
  enum : int { Inner, Row, Column };
  const auto labels = [](int rank, int first, int second) {
    api::Labels all;
    api::append_labels(all, -rank, rank - 2);
    all.insert(all.end(), {first, second});
    return all;
  };
  const api::Labels result = labels(shape.rank(), Row, Column);
  api::Labels kept = result;
  std::erase_if(kept, [&](int label) {
    return label < 0 && shape[shape.rank() + label] == 1 && a.size(label) != 1;
  });
  return api::arrange(
      api::multiply({a, labels(a.ndim(), Inner, Row)}, {b, labels(b.ndim(), Inner, Column)}, kept),
      result);
}

/// One call, with its operands checked, in float32 or wider, and with the heads that share a key
/// head on an axis of their own.
class Attention {
 public:
  Attention(const Tensor& query, const Tensor& key, const Tensor& value,
            const std::optional<Tensor>& mask, bool is_causal, const std::optional<Operand>& scale)
      : shape_(scores_shape(query, key, value)),
        dtype_(promote_types(query.dtype(), promote_types(key.dtype(), value.dtype()))),
        groups_(head_groups(query, key)),
        query_(prepared(query)),
        key_(prepared(key)),
        value_(prepared(value)),
        scale_(scale ? api::widen(*scale, dtype_) : default_scale()),
        is_causal_(is_causal) {
    api::require_floating(kAttention, "query", query);
    if (mask) {
      if (is_integer(mask->dtype())) {
        fail("{}: the mask is bool or floating, not {}: compare it with 0", kAttention,
             mask->dtype());
      }
      api::require_broadcast(kAttention, "mask", *mask, shape_);
      mask_ = grouped(*mask);
    }
  }

  /// The output, and the logsumexp of each query's scores.
  std::tuple<Tensor, Tensor> forward(double dropout_probability) const {
    const auto [weights, total, shift] = api::masked_exponentials(scores(), -1);
    const Tensor values = is_causal_ ? api::differentiated_as(where(isfinite(value_), value_, 0),
                                                              [&] { return value_; })
                                     : value_;
    Tensor output =
        matmul(for_product(dropout(weights, dropout_probability)), for_product(values)) *
        reciprocal(total);
    if (is_causal_) {
      output = output + visible_non_finite(value_, query_.size(-2));
    }
    return {ungrouped(output.to(dtype_)), squeeze(ungrouped(log(total) + shift), -1)};
  }

  /// It computes the weights again. A gradient in the same graph as its op reuses them instead, by
  /// the rules of the primitives.
  std::vector<Tensor> backward(const Tensor& grad, const Tensor& output,
                               const Tensor& logsumexp) const {
    const Tensor weights = exp(scores() - prepared(unsqueeze(logsumexp, -1)));
    const Tensor g = prepared(grad);
    const Tensor of_weights = matmul(g, transpose(value_, -1, -2));
    // This equals the sum of weights * of_weights, which is over a longer axis.
    const Tensor expected = sum(g * prepared(output), -1, true);
    Tensor of_products = weights * (of_weights - expected) * scale_;
    if (is_causal_) {
      of_products = up_to_diagonal(of_products, 0);
    }
    return {transposed_product(transpose(of_products, -1, -2), key_, query_.shape()),
            transposed_product(of_products, query_, key_.shape()),
            transposed_product(weights, g, value_.shape())};
  }

 private:
  Tensor grouped(const Tensor& x) const { return groups_ ? split_heads(x, *groups_) : x; }
  Tensor ungrouped(const Tensor& x) const {
    return groups_ ? flatten(x, kHeadAxis - 1, kHeadAxis) : x;
  }
  Tensor prepared(const Tensor& x) const { return grouped(api::widen(x, dtype_)); }

  /// A GPU rounds the weights to the operands' 16 bits, which is what its tensor cores take.
  Tensor for_product(const Tensor& x) const {
    return graph::members_of(x.device()).devices[0].kind == DeviceKind::Cuda &&
                   graph::is_half(dtype_)
               ? api::differentiated_as(x.to(dtype_).to(x.dtype()), [&] { return x; })
               : x;
  }

  Tensor default_scale() const {
    const Dim width = max(query_.size(-1), 1);
    return width.is_constant()
               ? api::widen(1 / std::sqrt(static_cast<double>(width.value())), dtype_)
               : api::widen(rsqrt(api::widen(width, DType::Float64)), dtype_);
  }

  Tensor scores() const {
    Tensor scores = matmul(query_, transpose(key_, -1, -2)) * scale_;
    if (mask_) {
      scores = mask_->dtype() == DType::Bool ? where(*mask_, scores, kMasked)
                                             : scores + mask_->to(scores.dtype());
    }
    return is_causal_ ? up_to_diagonal(scores, kMasked) : scores;
  }

  Shape shape_;
  DType dtype_;
  std::optional<Dim> groups_;
  Tensor query_;
  Tensor key_;
  Tensor value_;
  Tensor scale_;
  std::optional<Tensor> mask_;
  bool is_causal_;
};

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const std::optional<Tensor>& mask, double dropout_probability,
                                    bool is_causal, std::optional<double> scale) {
  api::require_probability(kAttention, "dropout probability", dropout_probability);
  return std::get<0>(
      Attention(query, key, value, mask, is_causal, scale).forward(dropout_probability));
}

Tensor cached_attention(const Tensor& query, const Tensor& keys, const Tensor& values,
                        const Dim& length, std::optional<double> scale) {
  const Shape shape = scores_shape(query, keys, values);
  const Dim& count = shape.end()[-2];
  if (provably_at_most(length + 1, count) || provably_at_most(shape.back() + 1, length)) {
    fail("cached_attention: the length {} must be from the {} queries to the capacity, {}", length,
         count, shape.back());
  }
  // Narrowing makes each run check a symbolic length.
  const Tensor own = narrow(arange(length), 0, length - count, count);
  const auto mask = count == 1 ? std::nullopt : std::optional(arange(length) <= unsqueeze(own, 1));
  return scaled_dot_product_attention(query, narrow(keys, -2, 0, length),
                                      narrow(values, -2, 0, length), mask, 0, false, scale);
}

std::tuple<Tensor, Tensor> native_attention(const Tensor& query, const Tensor& key,
                                            const Tensor& value, const std::optional<Tensor>& mask,
                                            bool is_causal, const std::optional<Operand>& scale) {
  return Attention(query, key, value, mask, is_causal, scale).forward(0);
}

std::vector<Tensor> attention_backward(const Tensor& grad, const Tensor& query, const Tensor& key,
                                       const Tensor& value, const std::optional<Tensor>& mask,
                                       bool is_causal, const std::optional<Operand>& scale,
                                       const Tensor& output, const Tensor& logsumexp) {
  const std::vector<Tensor> gradients =
      Attention(query, key, value, mask, is_causal, scale).backward(grad, output, logsumexp);
  return {reshape(gradients[0], query.shape()), reshape(gradients[1], key.shape()),
          reshape(gradients[2], value.shape())};
}

bool should_recompute_scores(const Shape& shape, int64_t k, DType dtype, Device device) {
  if (shape.rank() < 2) {
    fail("should_recompute_scores: scores have rows and columns, and {} has not", shape);
  }
  return graph::members_of(device).devices[0].kind == DeviceKind::Cpu && !graph::is_half(dtype) &&
         schedule::pays_to_recompute(static_cast<double>(shape.numel() * size_of(dtype)),
                                     static_cast<double>(min(shape.back(), shape.end()[-2])),
                                     static_cast<double>(k));
}

}  // namespace frit
