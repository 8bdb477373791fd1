"""Convolutions, plain and transposed."""

import math
from collections.abc import Sequence
from typing import Any

from frit import _native as native
from frit import fallback
from frit._native import Tensor
from frit.torch.lowerings.operands import is_always, varies, wanted
from frit.torch.registry import Meta, aten, lowering, prefer_pytorch
from frit.torch.shapes.meta import Outrun

_CONVOLVE = {1: native.conv1d, 2: native.conv2d, 3: native.conv3d}
_TRANSPOSED = {1: native.conv_transpose1d, 2: native.conv_transpose2d, 3: native.conv_transpose3d}


def _prefer_cudnn(out: Meta) -> None:
    """frit's kernels have never been timed against it."""
    if out.device.type == "cuda" and fallback.is_allowed():
        raise Outrun("cuDNN is taken to be faster")


@lowering(aten.convolution.default)
def _forward(x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any, out: Meta) -> Tensor:
    _prefer_cudnn(out)
    stride, _, _, transposed, _, groups = settings
    is_spread = transposed and not all(is_always(each, 1) for each in stride)
    is_depthwise = not is_always(groups, 1) and is_always(weight.shape[1], 1)
    if is_spread and (is_depthwise or any(map(varies, weight.shape[2:]))):
        prefer_pytorch(out, "oneDNN's transposed convolution", math.prod(out.shape))
    return _convolution(x, weight, bias, *settings)


def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Tensor:
    rank = weight.ndim - 2
    if transposed:
        return _TRANSPOSED[rank](x, weight, bias, stride, padding, output_padding, groups, dilation)
    return _CONVOLVE[rank](x, weight, bias, stride, padding, dilation, groups)


@lowering(aten.convolution_backward.default)
def _convolution_backward(
    grad: Tensor, x: Tensor, weight: Tensor, *rest: Any, out: Sequence[Meta | None]
) -> list[Tensor | None]:
    for each in filter(None, out):
        _prefer_cudnn(each)
    _, *settings, output_mask = rest
    operands = x, weight, native.zeros([grad.shape[1]], grad.dtype)
    return wanted(
        output_mask, native.vjp(lambda *each: _convolution(*each, *settings), operands, grad)
    )
