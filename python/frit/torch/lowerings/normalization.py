"""Softmax, and layer, group and batch norm, with their gradients."""

import math
from collections.abc import Sequence
from typing import Any

from frit import _native as native
from frit._native import DType, Normalized, Tensor
from frit.torch.lowerings.operands import is_empty, wanted, widened
from frit.torch.registry import Meta, aten, lowering


@lowering(aten._softmax.default)
def _softmax(x: Tensor, axis: int, half_to_float: bool) -> Tensor:
    return native.softmax(widened(x), axis)


@lowering(aten._log_softmax.default)
def _log_softmax(x: Tensor, axis: int, half_to_float: bool) -> Tensor:
    return native.log_softmax(widened(x), axis)


@lowering(aten._safe_softmax.default)
def _safe_softmax(x: Tensor, axis: int, dtype: DType | None, *, out: Meta) -> Tensor:
    return native.safe_softmax(x.to(out.dtype), axis)


@lowering(aten._softmax_backward_data.default)
def _softmax_backward(grad: Tensor, y: Tensor, axis: int, input_dtype: DType) -> Tensor:
    grad, y = widened(grad), widened(y)
    return y * (grad - native.sum(grad * y, axis, keepdims=True))


@lowering(aten._log_softmax_backward_data.default)
def _log_softmax_backward(grad: Tensor, y: Tensor, axis: int, input_dtype: DType) -> Tensor:
    grad, y = widened(grad), widened(y)
    return grad - native.exp(y) * native.sum(grad, axis, keepdims=True)


def _vector(values: Tensor | None) -> Tensor | None:
    """Eager takes a number for each channel in any shape."""
    return None if values is None else native.flatten(values)


def _results(norm: Normalized) -> tuple[Tensor, Tensor, Tensor]:
    return norm.output, norm.mean, norm.inverse_deviation


@lowering(aten.native_layer_norm.default)
def _layer_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    norm = native.native_layer_norm(x, x.shape[-len(shape) :], weight, bias, eps)
    # PyTorch takes the mean of nothing to be zero here.
    mean = native.zeros_like(norm.mean) if 0 in shape else norm.mean
    return norm.output, mean, norm.inverse_deviation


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
    shape = x.shape[-len(shape) :]
    gradients = native.layer_norm_backward(grad, x, shape, mean, inverse_deviation, weight)
    return wanted(output_mask, gradients)


@lowering(aten.native_group_norm.default)
def _group_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *settings: Any
) -> tuple[Tensor, Tensor, Tensor]:
    *_, groups, eps = settings
    return _results(native.native_group_norm(x, groups, _vector(weight), _vector(bias), eps))


@lowering(aten.native_group_norm_backward.default)
def _group_norm_backward(
    grad: Tensor, x: Tensor, mean: Tensor, scale: Tensor, weight: Tensor | None, *settings: Any
) -> list[Tensor | None]:
    *_, groups, mask = settings
    return wanted(mask, native.group_norm_backward(grad, x, groups, mean, scale, _vector(weight)))


@lowering(aten._native_batch_norm_legit_no_training.default)
def _batch_norm_by_running_moments(x: Tensor, *args: Any, out: list[Meta]) -> tuple[Tensor, ...]:
    """The moments that it returns are empty on the CPU."""
    weight, bias, mean, variance = map(_vector, args[:4])
    norm = native.native_batch_norm(x, mean, variance, weight, bias, eps=args[-1])
    nothing = native.zeros([0])
    return (norm.output, nothing, nothing) if is_empty(out[1].shape) else _results(norm)


@lowering(aten._native_batch_norm_legit.no_stats)
def _batch_norm_by_batch_moments(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *settings: Any
) -> tuple[Tensor, Tensor, Tensor]:
    *_, eps = settings
    return _results(native.native_batch_norm(x, None, None, _vector(weight), _vector(bias), eps))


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
    norm = native.native_batch_norm(x, None, None, _vector(weight), _vector(bias), eps)
    count = x.shape[0] * math.prod(x.shape[2:])
    unbiased = native.reshape(norm.variance, variance.shape) * count / (count - 1)
    return (
        *_results(norm),
        native.reshape(norm.mean, mean.shape) * momentum + widened(mean) * (1 - momentum),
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
        running = _vector(running_mean), _vector(running_variance)
        _, mean, inverse_deviation = _results(
            native.native_batch_norm(x, *running, None, None, eps)
        )
    moments = native.flatten(mean), native.flatten(inverse_deviation)
    gradients = native.batch_norm_backward(grad, x, training, *moments, _vector(weight))
    return wanted(output_mask, gradients)
