/// Normalizations of floating tensors. The result has the dtype of x. Statistics are computed in
/// float32 or wider, and a variance is the biased one, found in two passes.
#pragma once

#include <concepts>
#include <optional>

#include "frit/tensor.h"

#pragma GCC visibility push(default)
namespace frit {

/// (x - mean) / sqrt(variance + eps) * weight + bias, over the last axes of x. Those axes, `weight`
/// and `bias` all have `normalized_shape`, which is the last axis alone when it is left out.
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape,
                  const std::optional<Tensor>& weight = {}, const std::optional<Tensor>& bias = {},
                  double eps = 1e-5);
Tensor layer_norm(const Tensor& x, const std::optional<Tensor>& weight = {},
                  const std::optional<Tensor>& bias = {}, double eps = 1e-5);

/// x / sqrt(mean(x * x) + eps) * weight, over the same axes as `layer_norm`. By default `eps` is
/// the machine epsilon of float32, or of float64 for a float64 tensor.
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape,
                const std::optional<Tensor>& weight = {}, std::optional<double> eps = {});
Tensor rms_norm(const Tensor& x, const std::optional<Tensor>& weight = {},
                std::optional<double> eps = {});

/// Normalizes each group of channels in each sample of [N, C, ...]. `weight` and `bias` are [C].
Tensor group_norm(const Tensor& x, int64_t groups, const std::optional<Tensor>& weight = {},
                  const std::optional<Tensor>& bias = {}, double eps = 1e-5);

/// Normalizes each channel of [N, C, ...] by the given `mean` and `variance`, or by those of the
/// batch when both are absent. The other tensors are [C].
Tensor batch_norm(const Tensor& x, const std::optional<Tensor>& mean = {},
                  const std::optional<Tensor>& variance = {},
                  const std::optional<Tensor>& weight = {}, const std::optional<Tensor>& bias = {},
                  double eps = 1e-5);
/// Keeps PyTorch's `training` flag from passing as `eps`.
Tensor batch_norm(const Tensor&, const std::optional<Tensor>&, const std::optional<Tensor>&,
                  const std::optional<Tensor>&, const std::optional<Tensor>&,
                  std::same_as<bool> auto) = delete;

/// x / max(norm, eps), where the norm is the p-norm along `axis`.
Tensor normalize(const Tensor& x, double p = 2, int axis = 1, double eps = 1e-12);

}  // namespace frit
#pragma GCC visibility pop
