"""Windows that slide over the last axes of a tensor: what convolution and pooling share."""

from collections.abc import Sequence
from dataclasses import dataclass

from frit import _native as native
from frit._native import Tensor
from frit.torch.lowerings.operands import varies

CONVOLVE_TRANSPOSED = {
    1: native.conv_transpose1d,
    2: native.conv_transpose2d,
    3: native.conv_transpose3d,
}


@dataclass(frozen=True)
class Slide:
    """How windows move along one axis, which has `padding` before its first element."""

    size: int
    stride: int
    padding: int
    dilation: int

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def overhang(self, count: int, extent: int) -> int:
        """How far the last of `count` windows reaches past an axis. Negative if it stops short."""
        return (count - 1) * self.stride + self.span - self.padding - extent


def slides_of(rank: int, *settings: Sequence[int]) -> list[Slide]:
    """From the size, stride, padding and dilation: one number for all axes, or one for each."""
    each_axis = (list(values) * rank if len(values) == 1 else values for values in settings)
    return [Slide(*values) for values in zip(*each_axis, strict=True)]


def windows(x: Tensor, slides: Sequence[Slide], counts: Sequence[int], fill: float = 0) -> Tensor:
    """A view of [..., spatial...] as [..., counts..., position in the window...]."""
    first = x.ndim - len(slides)
    edges = [
        (slide.padding, slide.overhang(count, extent))
        for slide, count, extent in zip(slides, counts, x.shape[first:], strict=True)
    ]
    x = native.pad(x, [(0, 0)] * first + edges, fill)
    for axis, slide in enumerate(slides, start=first):
        x = native.slice(
            native.unfold(x, axis, slide.span, slide.stride), -1, 0, None, slide.dilation
        )
    return x


def spread(
    x: Tensor, weight: Tensor, slides: Sequence[Slide], extents: Sequence[int], groups: int = 1
) -> Tensor:
    """A transposed convolution of [N, C, counts...], onto spatial axes of the given extents."""
    # What no window reached, of the axis and the padding after it. It is less than a stride.
    leftovers = [
        slide.padding - slide.overhang(count, extent)
        for slide, count, extent in zip(slides, x.shape[2:], extents, strict=True)
    ]
    result = CONVOLVE_TRANSPOSED[len(slides)](
        x,
        weight,
        None,
        [slide.stride for slide in slides],
        [slide.padding for slide in slides],
        [
            slide.stride - 1 if varies(leftover) else max(leftover, 0)
            for slide, leftover in zip(slides, leftovers, strict=True)
        ],
        groups,
        [slide.dilation for slide in slides],
    )
    return crop(result, extents)


def crop(x: Tensor, extents: Sequence[int]) -> Tensor:
    """The start of each of the last axes."""
    for axis, extent in enumerate(extents, start=x.ndim - len(extents)):
        x = native.narrow(x, axis, 0, extent)
    return x
