"""Max, average and adaptive pooling over two or three axes. One axis arrives as two."""

import functools
from collections.abc import Sequence
from typing import Any

from frit import _native as native
from frit._native import Tensor
from frit.torch.lowerings.operands import gradient_of, is_always, widened
from frit.torch.registry import Meta, aten, lowering


def _register(rank: int) -> None:
    def op(name: str) -> Any:
        return getattr(aten, name.format(rank)).default

    def pool(name: str, *args: Any) -> Any:
        return getattr(native, name.format(rank))(*args)

    for name in ("max_pool{}d_with_indices", "avg_pool{}d"):
        lowering(op(name))(functools.partial(pool, name))

    @lowering(op("max_pool{}d_with_indices_backward"), op("adaptive_max_pool{}d_backward"))
    def max_backward(grad: Tensor, x: Tensor, *rest: Any) -> Tensor:
        return native.max_pool_backward(grad, x, rank, indices=rest[-1])

    @lowering(op("avg_pool{}d_backward"))
    def average_backward(grad: Tensor, x: Tensor, *settings: Any) -> Tensor:
        return gradient_of(lambda x: pool("avg_pool{}d", x, *settings), x.shape, grad)

    @lowering(op("adaptive_max_pool{}d"))
    def adaptive_max(x: Tensor, counts: Sequence[int], *, out: list[Meta]) -> Any:
        if 0 in counts:
            return [native.zeros(each.shape) for each in out]
        return pool("adaptive_max_pool{}d", x, counts)

    @lowering(op("_adaptive_avg_pool{}d"))
    def adaptive_average(x: Tensor, counts: Sequence[int]) -> Any:
        if 0 in counts:
            return native.zeros([*x.shape[:-rank], *counts])
        sizes = list(x.shape[-rank:])
        if all(is_always(size % count, 0) for size, count in zip(sizes, counts, strict=True)):
            return pool("adaptive_avg_pool{}d", x, counts)
        # Uneven windows are gathered. One axis at a time, the long passes read whole rows.
        for axis, count in enumerate(counts):
            sizes[axis] = count
            x = pool("adaptive_avg_pool{}d", widened(x), sizes)
        return x

    @lowering(op("_adaptive_avg_pool{}d_backward"))
    def adaptive_average_backward(grad: Tensor, x: Tensor) -> Tensor:
        return gradient_of(lambda x: adaptive_average(x, grad.shape[-rank:]), x.shape, grad)


_register(2)
_register(3)
