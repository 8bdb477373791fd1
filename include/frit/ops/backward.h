/// For a front end that runs its own backward pass, as PyTorch does. Each `native_` op also gives
/// what its `_backward` op reads in place of computing it again. `grad` is the cotangent of the
/// op's output, and gradients come in float32 or wider. For every other op, use `vjp`.
#pragma once

#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "frit/operand.h"
#include "frit/tree.h"

#pragma GCC visibility push(default)
namespace frit {

/// The moments are in float32 or wider, and the variance is the biased one.
struct Normalized {
  Tensor output;
  Tensor mean;
  Tensor variance;
  Tensor inverse_deviation;
};
FRIT_STRUCT(Normalized, output, mean, variance, inverse_deviation);

/// The moments keep the normalized axes, with one element each.
Normalized native_layer_norm(const Tensor& x, const Shape& normalized_shape,
                             const std::optional<Tensor>& weight, const std::optional<Tensor>& bias,
                             double eps);
/// The moments are [N, groups].
Normalized native_group_norm(const Tensor& x, const Dim& groups,
                             const std::optional<Tensor>& weight, const std::optional<Tensor>& bias,
                             double eps);
/// The moments are [C]: those given, or else those of the batch.
Normalized native_batch_norm(const Tensor& x, const std::optional<Tensor>& mean,
                             const std::optional<Tensor>& variance,
                             const std::optional<Tensor>& weight, const std::optional<Tensor>& bias,
                             double eps);

// These give the gradients of x, the weight and the bias.

std::vector<Tensor> layer_norm_backward(const Tensor& grad, const Tensor& x,
                                        const Shape& normalized_shape, const Tensor& mean,
                                        const Tensor& inverse_deviation,
                                        const std::optional<Tensor>& weight);
std::vector<Tensor> group_norm_backward(const Tensor& grad, const Tensor& x, const Dim& groups,
                                        const Tensor& mean, const Tensor& inverse_deviation,
                                        const std::optional<Tensor>& weight);
/// With `training`, the moments were those of the batch.
std::vector<Tensor> batch_norm_backward(const Tensor& grad, const Tensor& x, bool training,
                                        const Tensor& mean, const Tensor& inverse_deviation,
                                        const std::optional<Tensor>& weight);

/// `scaled_dot_product_attention` without dropout, and the logsumexp of each query's scores.
std::tuple<Tensor, Tensor> native_attention(const Tensor& query, const Tensor& key,
                                            const Tensor& value, const std::optional<Tensor>& mask,
                                            bool is_causal, const std::optional<Operand>& scale);
/// The gradients of the query, the key and the value.
std::vector<Tensor> attention_backward(const Tensor& grad, const Tensor& query, const Tensor& key,
                                       const Tensor& value, const std::optional<Tensor>& mask,
                                       bool is_causal, const std::optional<Operand>& scale,
                                       const Tensor& output, const Tensor& logsumexp);

/// Whether a backward pass should compute scores of this static shape again, and not save them.
/// They are a product over `k` terms. frit then keeps them out of memory.
bool should_recompute_scores(const Shape& shape, int64_t k, DType dtype, Device device);

/// `dropout`, and which elements it kept.
std::tuple<Tensor, Tensor> native_dropout(const Tensor& x, double probability);

/// For any max pooling of x over its last `rank` axes, which gave these indices.
Tensor max_pool_backward(const Tensor& grad, const Tensor& x, int rank, const Tensor& indices);

/// The gradient of `a`, and that of x. `distances` is the op's output.
Tensor cdist_backward(const Tensor& grad, const Tensor& a, const Tensor& b, double p,
                      const Tensor& distances);
Tensor pdist_backward(const Tensor& grad, const Tensor& x, double p, const Tensor& distances);

/// `embedding_bag` of a vector of indices into `count` bags, where a negative `padding_idx` names
/// no row. It also gives the bag of each index, the size of each bag, and for each bag and column
/// the row that has its maximum.
std::tuple<Tensor, Tensor, Tensor, Tensor> native_embedding_bag(
    const Tensor& indices, const Tensor& weight, const Tensor& offsets, const Dim& count,
    std::string_view mode, const std::optional<Tensor>& per_sample_weights, const Dim& padding_idx);
/// The gradients of `weight` and of `per_sample_weights`. Only the second reads `weight`, and a sum
/// reads neither `sizes` nor `max_indices`.
std::vector<Tensor> embedding_bag_backward(const Tensor& grad, const Tensor& indices,
                                           const Tensor& weight, const Tensor& offsets,
                                           std::string_view mode,
                                           const std::optional<Tensor>& per_sample_weights,
                                           const Dim& padding_idx, const Tensor& sizes,
                                           const Tensor& max_indices);

}  // namespace frit
#pragma GCC visibility pop
