"""Softmax, and layer, group and batch norm, with their gradients."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch.lowerings.layer import masked_exponentials, wanted, with_trailing_axes
from frit.torch.lowerings.operands import is_empty, widened, with_axis
from frit.torch.registry import Meta, aten, lowering


@lowering(aten._softmax.default)
def _softmax(x: Tensor, axis: int, half_to_float: bool) -> Tensor:
    return native.reshape(native.softmax(widened(with_axis(x)), axis), x.shape)


@lowering(aten._log_softmax.default)
def _log_softmax(x: Tensor, axis: int, half_to_float: bool) -> Tensor:
    return native.reshape(native.log_softmax(widened(with_axis(x)), axis), x.shape)


@lowering(aten._safe_softmax.default)
def _safe_softmax(x: Tensor, axis: int, dtype: DType | None, *, out: Meta) -> Tensor:
    """Gives zeros for a row that is all masked."""
    if x.numel() == 0:
        return x
    rows = widened(with_axis(x.to(out.dtype)))
    weights, total, _ = masked_exponentials(rows, axis)
    return native.reshape(weights * native.reciprocal(total), x.shape)


@lowering(aten._softmax_backward_data.default)
def _softmax_backward(grad: Tensor, y: Tensor, axis: int, input_dtype: DType) -> Tensor:
    grad, y = widened(grad), widened(y)
    return y * (grad - native.sum(grad * y, axis, keepdims=True))


@lowering(aten._log_softmax_backward_data.default)
def _log_softmax_backward(grad: Tensor, y: Tensor, axis: int, input_dtype: DType) -> Tensor:
    grad, y = widened(grad), widened(y)
    return grad - native.exp(y) * native.sum(grad, axis, keepdims=True)


@dataclass(frozen=True)
class _Moments:
    """Over some axes, which they keep with one element."""

    mean: Tensor
    variance: Tensor
    inverse_deviation: Tensor


def _standardize(x: Tensor, axes: Sequence[int], eps: float) -> tuple[Tensor, _Moments]:
    mean = native.mean(widened(x), axes, keepdims=True)
    centered = widened(x) - mean
    variance = native.mean(centered * centered, axes, keepdims=True)
    moments = _Moments(mean, variance, native.rsqrt(variance + eps))
    return centered * moments.inverse_deviation, moments


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * widened(weight)
    return x if bias is None else x + widened(bias)


def _by_channel(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    """For [N, C, ...]. Eager takes C numbers in any shape."""
    shape = [x.shape[1]] + [1] * (x.ndim - 2)
    return _affine(x, *(None if v is None else native.reshape(v, shape) for v in (weight, bias)))


def _without_moments(grad: Tensor, standard: Tensor, axes: Sequence[int]) -> Tensor:
    """The gradient of standardized values, less what would only move the mean or the variance."""
    along_values = native.mean(grad * standard, axes, keepdims=True)
    return grad - native.mean(grad, axes, keepdims=True) - standard * along_values


def _beside_channels(x: Tensor) -> list[int]:
    return [0, *range(2, x.ndim)]


@lowering(aten.native_layer_norm.default)
def _layer_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    standard, moments = _standardize(x, list(range(-len(shape), 0)), eps)
    # PyTorch takes the mean of nothing to be zero here.
    mean = native.zeros_like(moments.mean) if 0 in shape else moments.mean
    return _affine(standard, weight, bias), mean, moments.inverse_deviation


@lowering(aten.native_layer_norm_backward.default)
def _layer_norm_backward(
    grad: Tensor,
    x: Tensor,
    shape: Sequence[int],
    mean: Tensor,
    inverse_deviation: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    output_mask: Sequence[bool],
) -> list[Tensor | None]:
    axes = list(range(x.ndim))
    leading, normalized = axes[: -len(shape)], axes[-len(shape) :]
    grad, standard = widened(grad), (widened(x) - mean) * inverse_deviation
    grad_x = _without_moments(_affine(grad, weight, None), standard, normalized) * inverse_deviation
    return wanted(
        output_mask, grad_x, native.sum(grad * standard, leading), native.sum(grad, leading)
    )


def _in_groups(x: Tensor, groups: int) -> Tensor:
    """[N, C, ...] as [N, groups, C / groups, the rest]."""
    return native.reshape(x, [x.shape[0], groups, x.shape[1] // groups, math.prod(x.shape[2:])])


@lowering(aten.native_group_norm.default)
def _group_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    samples: int,
    channels: int,
    pixels: int,
    groups: int,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    standard, moments = _standardize(_in_groups(x, groups), [2, 3], eps)
    y = _by_channel(native.reshape(standard, x.shape), weight, bias)
    return (
        y,
        native.squeeze(moments.mean, [2, 3]),
        native.squeeze(moments.inverse_deviation, [2, 3]),
    )


@lowering(aten.native_group_norm_backward.default)
def _group_norm_backward(
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    inverse_deviation: Tensor,
    weight: Tensor | None,
    samples: int,
    channels: int,
    pixels: int,
    groups: int,
    output_mask: Sequence[bool],
) -> list[Tensor | None]:
    mean, inverse_deviation = with_trailing_axes(mean, 2), with_trailing_axes(inverse_deviation, 2)
    grad, standard = widened(grad), (_in_groups(widened(x), groups) - mean) * inverse_deviation
    scaled = _in_groups(_by_channel(grad, weight, None), groups)
    grad_x = _without_moments(scaled, standard, [2, 3]) * inverse_deviation
    grad_weight = native.flatten(native.sum(_in_groups(grad, groups) * standard, [0, 3]))
    grad_bias = native.sum(grad, _beside_channels(x))
    return wanted(output_mask, native.reshape(grad_x, x.shape), grad_weight, grad_bias)


@lowering(aten._native_batch_norm_legit_no_training.default)
def _batch_norm_by_running_moments(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    momentum: float,
    eps: float,
    *,
    out: list[Meta],
) -> tuple[Tensor, Tensor, Tensor]:
    """The moments that it returns are empty on the CPU."""
    mean, variance = native.flatten(mean), native.flatten(variance)
    weight, bias = (None if each is None else native.flatten(each) for each in (weight, bias))
    inverse_deviation = native.rsqrt(widened(variance) + eps)
    # Folding the four vectors into two leaves one multiply-add for each element.
    scale = _affine(inverse_deviation, weight, None)
    shift = _affine(-widened(mean) * scale, None, bias)
    if is_empty(out[1].shape):
        mean = inverse_deviation = native.zeros([0])
    return _by_channel(widened(x), scale, shift), mean, inverse_deviation


@lowering(aten._native_batch_norm_legit.no_stats)
def _batch_norm_by_batch_moments(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    standard, moments = _standardize(x, _beside_channels(x), eps)
    y = _by_channel(standard, weight, bias)
    return y, native.flatten(moments.mean), native.flatten(moments.inverse_deviation)


@lowering(aten._native_batch_norm_legit_functional.default)
def _batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    training: bool,
    momentum: float,
    eps: float,
    *,
    out: list[Meta],
) -> tuple[Tensor, ...]:
    """Also returns the new running mean and variance."""
    if not training:
        arguments = x, weight, bias, mean, variance, momentum, eps
        return *_batch_norm_by_running_moments(*arguments, out=out), mean, variance
    standard, moments = _standardize(x, _beside_channels(x), eps)
    count = math.prod(x.shape[axis] for axis in _beside_channels(x))
    unbiased = native.reshape(moments.variance, variance.shape) * count / (count - 1)
    return (
        _by_channel(standard, weight, bias),
        native.flatten(moments.mean),
        native.flatten(moments.inverse_deviation),
        native.reshape(moments.mean, mean.shape) * momentum + widened(mean) * (1 - momentum),
        unbiased * momentum + widened(variance) * (1 - momentum),
    )


# These two also return a workspace, which only cuDNN's backward op would read.


@lowering(aten._batch_norm_with_update_functional.default)
def _batch_norm_with_update(*args: Any, out: list[Meta]) -> tuple[Tensor, ...]:
    x, weight, bias, mean, variance, momentum, eps = args
    *results, mean, variance = _batch_norm(
        x, weight, bias, mean, variance, True, momentum, eps, out=out
    )
    return *results, native.zeros(out[3].shape), mean, variance


@lowering(aten._batch_norm_no_update.default)
def _batch_norm_no_update(*args: Any, out: list[Meta]) -> tuple[Tensor, ...]:
    return *_batch_norm_by_running_moments(*args, out=out), native.zeros(out[3].shape)


@lowering(aten.native_batch_norm_backward.default, aten.batch_norm_backward.default)
def _batch_norm_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor | None,
    running_mean: Tensor,
    running_variance: Tensor,
    mean: Tensor,
    inverse_deviation: Tensor,
    training: bool,
    eps: float,
    output_mask: Sequence[bool],
    workspace: Tensor | None = None,
) -> list[Tensor | None]:
    if not training:
        mean, inverse_deviation = running_mean, native.rsqrt(widened(running_variance) + eps)
    axes, grad = _beside_channels(x), widened(grad)
    standard = _by_channel(_by_channel(widened(x), None, -mean), inverse_deviation, None)
    grad_standard = _without_moments(grad, standard, axes) if training else grad
    scale = _by_channel(native.reshape(widened(inverse_deviation), [1, x.shape[1]]), weight, None)
    grad_x = _by_channel(grad_standard, scale, None)
    return wanted(output_mask, grad_x, native.sum(grad * standard, axes), native.sum(grad, axes))
