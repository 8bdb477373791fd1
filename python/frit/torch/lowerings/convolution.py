"""Convolutions, plain and transposed. They and both of their gradients are contracts."""

from collections.abc import Sequence

from frit import _native as native
from frit._native import Tensor
from frit.torch.lowerings.layer import wanted
from frit.torch.lowerings.windows import (
    CONVOLVE_TRANSPOSED,
    Slide,
    crop,
    slides_of,
    spread,
    windows,
)
from frit.torch.registry import aten, lowering

_CONVOLVE = {1: native.conv1d, 2: native.conv2d, 3: native.conv3d}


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
        convolve = CONVOLVE_TRANSPOSED[rank]
        return convolve(x, weight, bias, stride, padding, output_padding, groups, dilation)
    return _CONVOLVE[rank](x, weight, bias, stride, padding, dilation, groups)


def _weight_gradient(image: Tensor, result: Tensor, slides: Sequence[Slide], groups: int) -> Tensor:
    """Sums, over samples and positions, each window of `image` times the `result` at its place."""
    places, taps = "xyz"[: len(slides)], "ijk"[: len(slides)]
    operands = [result, windows(image, slides, result.shape[2:])]
    grouped = [native.unflatten(x, 1, [groups, x.shape[1] // groups]) for x in operands]
    gradient = native.einsum(f"ngo{places},ngc{places}{taps}->goc{taps}", grouped)
    return native.flatten(gradient, 0, 1)


@lowering(aten.convolution_backward.default)
def _convolution_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    bias_sizes: Sequence[int] | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    output_mask: Sequence[bool],
) -> list[Tensor | None]:
    rank = weight.ndim - 2
    slides = slides_of(rank, weight.shape[2:], stride, padding, dilation)
    if transposed:
        gathered = _CONVOLVE[rank](grad, weight, None, stride, padding, dilation, groups)
        grad_x = crop(gathered, x.shape[2:])
        grad_weight = _weight_gradient(grad, x, slides, groups)
    else:
        grad_x = spread(grad, weight, slides, x.shape[2:], groups)
        grad_weight = _weight_gradient(x, grad, slides, groups)
    grad_bias = native.sum(grad, [0, *range(2, grad.ndim)])
    return wanted(output_mask, grad_x, grad_weight, grad_bias)
