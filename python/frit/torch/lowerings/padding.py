"""Padding with a constant, or with elements near the edge."""

from collections.abc import Sequence

from frit import _native as native
from frit._native import PadMode, Tensor
from frit.torch.lowerings.operands import Number, gradient_of
from frit.torch.registry import aten, lowering


def _edges(x: Tensor, from_last: Sequence[int]) -> list[tuple[int, int]]:
    pairs = list(zip(from_last[::2], from_last[1::2], strict=True))
    return [(0, 0)] * (x.ndim - len(pairs)) + pairs[::-1]


@lowering(aten.constant_pad_nd.default)
def constant_pad(x: Tensor, from_last: Sequence[int], value: Number) -> Tensor:
    return native.pad(x, _edges(x, from_last), value)


def _register(name: str, mode: PadMode) -> None:
    @lowering(getattr(aten, name).default)
    def forward(x: Tensor, from_last: Sequence[int]) -> Tensor:
        return native.pad(x, _edges(x, from_last), mode)

    @lowering(getattr(aten, f"{name}_backward").default)
    def backward(grad: Tensor, x: Tensor, from_last: Sequence[int]) -> Tensor:
        return gradient_of(lambda x: forward(x, from_last), x.shape, grad)


for _rank in (1, 2, 3):
    _register(f"reflection_pad{_rank}d", PadMode.Reflect)
    _register(f"replication_pad{_rank}d", PadMode.Replicate)
