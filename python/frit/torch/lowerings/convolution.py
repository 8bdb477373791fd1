"""Convolutions, plain and transposed."""

from collections.abc import Sequence
from typing import Any

from frit import _native as native
from frit._native import Tensor
from frit.torch.lowerings.operands import wanted
from frit.torch.registry import aten, lowering

_CONVOLVE = {1: native.conv1d, 2: native.conv2d, 3: native.conv3d}
_TRANSPOSED = {1: native.conv_transpose1d, 2: native.conv_transpose2d, 3: native.conv_transpose3d}


@lowering(aten.convolution.default)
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
    grad: Tensor, x: Tensor, weight: Tensor, *rest: Any
) -> list[Tensor | None]:
    _, *settings, output_mask = rest
    operands = x, weight, native.zeros([grad.shape[1]], grad.dtype)
    return wanted(
        output_mask, native.vjp(lambda *each: _convolution(*each, *settings), operands, grad)
    )
