"""Padding with a constant, or with elements near the edge."""

from collections.abc import Sequence

from frit import _native as native
from frit._native import PadMode, Tensor
from frit.torch.lowerings.operands import Number, widened
from frit.torch.registry import aten, lowering


def _edges(x: Tensor, from_last: Sequence[int]) -> list[tuple[int, int]]:
    pairs = list(zip(from_last[::2], from_last[1::2], strict=True))
    return [(0, 0)] * (x.ndim - len(pairs)) + pairs[::-1]


@lowering(aten.constant_pad_nd.default)
def constant_pad(x: Tensor, from_last: Sequence[int], value: Number) -> Tensor:
    return native.pad(x, _edges(x, from_last), value)


def _register(name: str, mode: PadMode) -> None:
    def extended(x: Tensor, edges: Sequence[tuple[int, int]]) -> Tensor:
        """Cropping comes last, since one edge may crop into what the other adds."""
        grown = native.pad(x, [(max(before, 0), max(after, 0)) for before, after in edges], mode)
        return native.pad(grown, [(min(before, 0), min(after, 0)) for before, after in edges])

    @lowering(getattr(aten, name).default)
    def forward(x: Tensor, from_last: Sequence[int]) -> Tensor:
        return extended(x, _edges(x, from_last))

    @lowering(getattr(aten, f"{name}_backward").default)
    def backward(gradient: Tensor, x: Tensor, from_last: Sequence[int]) -> Tensor:
        total = widened(gradient)
        for axis, edges in enumerate(_edges(x, from_last)):
            if edges != (0, 0):
                zeros = native.zeros(x.shape[: axis + 1] + total.shape[axis + 1 :], total.dtype)
                sources = extended(native.arange(x.shape[axis]), [edges])
                total = native.index_add(zeros, axis, sources, total)
        return total


for _rank in (1, 2, 3):
    _register(f"reflection_pad{_rank}d", PadMode.Reflect)
    _register(f"replication_pad{_rank}d", PadMode.Replicate)
