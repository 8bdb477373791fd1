"""How kernels hold a complex tensor: as its memory, which is real and has a last axis of two."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

_COMPLEX = (torch.complex32, torch.complex64, torch.complex128)


class Encoding(NamedTuple):
    """How the values of a tensor follow from real memory. PyTorch conjugates and negates lazily."""

    is_complex: bool = False
    is_conjugated: bool = False
    is_negated: bool = False

    def memory_of(self, x: Any) -> Any:
        """A view, unless `x` has other lazy bits than these. Nothing guards a gradient's."""
        if self == PLAIN or x is None:
            return x
        x = self._with_bits(x.detach()).resolve_conj().resolve_neg()
        return torch.view_as_real(x) if self.is_complex else x

    def tensor_on(self, memory: Tensor) -> Tensor:
        """Detached, since autograd forbids writes to a view that a compiled function returns."""
        x = torch.view_as_complex(memory) if self.is_complex else memory
        return self._with_bits(x).detach()

    def _with_bits(self, x: Tensor) -> Tensor:
        x = x.conj() if self.is_conjugated else x
        return torch.ops.aten._neg_view.default(x) if self.is_negated else x


PLAIN = Encoding()


def encoding_of(value: object) -> Encoding:
    if not isinstance(value, Tensor) or value.layout != torch.strided or value.is_nested:
        return PLAIN
    is_complex = value.dtype in _COMPLEX
    return Encoding(is_complex, is_complex and value.is_conj(), value.is_neg())


class Held(NamedTuple):
    """An operand of `on_pairs`."""

    memory: Any
    encoding: Encoding


def map_leaves(convert: Callable[[Any], Any], tree: Any) -> Any:
    """A Held is a leaf."""
    if isinstance(tree, dict):
        return {name: map_leaves(convert, each) for name, each in tree.items()}
    if isinstance(tree, (list, tuple)) and not isinstance(tree, Held):
        parts = [map_leaves(convert, each) for each in tree]
        return parts if isinstance(tree, list) else tuple(parts)
    return convert(tree)


def memories_of(results: Any, encodings: Encoding | list[Encoding]) -> Any:
    if isinstance(encodings, Encoding):
        return encodings.memory_of(results)
    return [encoding.memory_of(x) for encoding, x in zip(encodings, results, strict=True)]


def on_pairs(_: Any, function: Any, encodings: Any, args: Any, kwargs: Any) -> Any:
    """The node of a complex op. It has a lowering, and is called only if that refuses the op.

    The first argument names it in warnings, and `encodings` are those of its results.
    """
    args, kwargs = map_leaves(
        lambda x: x.encoding.tensor_on(x.memory) if isinstance(x, Held) else x, (args, kwargs)
    )
    return memories_of(function(*args, **kwargs), encodings)
