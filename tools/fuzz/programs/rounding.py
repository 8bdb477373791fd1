"""Finds how far rounding can move each element, by running a program in float64 with noise.

Each op that rounds has each element of its operands and results moved by a small random share of
itself. So an element's spread over some runs comes from its own terms, and from no neighbour:

    y = x0 * w0 + x1 * w1      x = (0.1, 1e6), w = (1, 0)      y moves by about 1e-6
                               x = (0.1, 1e6), w = (1, 1)      y moves by about 10
"""

import functools
import math
import random
import re
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

#: 64 ULP of float32, which also covers the roundings within a long sum.
NOISE = 2.0**-17
FLOAT32 = torch.finfo(torch.float32)

_WIDE = (torch.float64, torch.complex128)
_ROUNDS = re.compile(
    r"^(add|r?sub|mul|div|sum|mean|var|cumsum|tanh|sin|cos|exp|erf|pow|r?sqrt|silu|mv|dot)_?$"
    r"|mm$|addc|_add|_foreach|index_put|scatter_reduce|conv|softmax|logsumexp|_norm|avg_pool"
    r"|upsample|attention|loss|linalg|_backward|_fft_|polar|sgn|^(log|vdot)$"
)
#: Their formulas have terms that no operand shows: gelu(x) holds x / 2, however small it is.
_SPELLED_OUT = get_decompositions([torch.ops.aten.gelu.default, torch.ops.aten.gelu_backward])


@functools.cache
def _factors() -> Tensor:
    generator = torch.Generator().manual_seed(0)
    return 1 + NOISE * torch.randn(1 << 21, generator=generator).double()


def _wide(tree: Any) -> list[Tensor]:
    return [x for x in tree_leaves(tree) if isinstance(x, Tensor) and x.dtype in _WIDE]


class Noise(TorchDispatchMode):
    """Some trials also leave float32's range: they flush what underflows, and spoil what may
    overflow in some order of evaluation."""

    def __init__(self, trial: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._dice = random.Random(trial)
        self._overflow = (None, None, math.nan, None, math.inf, None, -math.inf)[trial % 7]

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op in _SPELLED_OUT:
            with self:
                return _SPELLED_OUT[op](*args, **kwargs)
        if not _ROUNDS.search(op.overloadpacket.__name__):
            return op(*args, **kwargs)
        written = int(op._schema.is_mutable)
        moved = (*args[:written], *tree_map_only(Tensor, self._moved, args[written:]))
        if "upsample_bi" in op.overloadpacket.__name__:
            # A position is a float32 product of a scale, so its error grows along the axis. Some
            # of eager's kernels round it once, and some twice.
            moved = tree_map_only(float, lambda x: x * self._dice.gauss(1, FLOAT32.eps), moved)
        result = op(*moved, **kwargs)
        pairs = zip(_wide(moved), _wide(args), strict=True)
        if not written and any(new.stride() != old.stride() for new, old in pairs):
            # The layout of a result decides which later ops are views of it.
            values, result = result, op(*args, **kwargs)
            for each, value in zip(_wide(result), _wide(values), strict=True):
                each.copy_(value)
        for each in _wide(args[0] if written else result):
            self._round(each)
        return result

    def _factors_like(self, x: Tensor) -> Tensor:
        if x.is_complex():  # The error of each part is a share of the whole magnitude.
            return torch.complex(self._factors_like(x.real), self._factors_like(x.real) - 1)
        factors = _factors()
        if 2 * x.numel() > len(factors):
            factors = factors.repeat(x.numel() // len(factors) + 2)
        start = self._dice.randrange(len(factors) - x.numel())
        return factors[start : start + x.numel()].view(x.shape)

    def _moved(self, x: Tensor) -> Tensor:
        return x * self._factors_like(x) if x.dtype in _WIDE else x

    def _round(self, x: Tensor) -> None:
        x.mul_(self._factors_like(x))
        if self._overflow is not None:
            size = x.abs()
            x.masked_fill_(size < FLOAT32.tiny, 0)
            x.masked_fill_((size > FLOAT32.max / 4) & (size < math.inf), self._overflow)
