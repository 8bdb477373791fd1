"""The ops that PyTorch rewrites into simpler ones before frit sees a graph."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from frit.torch import lowerings, refusals
from frit.torch.internals import core_decompositions, get_decompositions, out_dtype
from frit.torch.registry import aten, has_lowering

# PyTorch has rules for these too, which its table for core ATen leaves out.
_BEYOND_CORE = """
    _batch_norm_no_update _batch_norm_with_update_functional batch_norm_backward dist
    narrow_copy rrelu_with_noise_backward tril_indices triu_indices upsample_bicubic2d
    upsample_bilinear2d upsample_trilinear3d
"""

_UNSOUND = [
    # Its rule returns the attention weights where the backward op expects their logsumexp.
    aten._scaled_dot_product_flash_attention_for_cpu.default,
]

_SCATTERS = [aten.slice_scatter.default, aten.select_scatter.default, aten.diagonal_scatter.default]

_INDEXING = [aten.index.Tensor, aten.index_put.default]


def _split_batch_norm(rule: Any, x: torch.Tensor, *args: Any) -> Any:
    """The backward pass can then recompute the result from the moments, and need not save it."""
    *_, training, _, _ = args
    return rule(x, *args) if training and x.dtype.itemsize >= 4 else NotImplemented


def _scatter_into_copy(op: Any, x: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    """Torch 2.11 traces a scatter into an expanded tensor as expanded, which no result can be."""
    if not any(isinstance(stride, int) and stride == 0 for stride in x.stride()):
        return NotImplemented
    return op(x.clone(memory_format=torch.contiguous_format), *args, **kwargs)


def _move_indices(op: Any, x: torch.Tensor, indices: Any, *args: Any, **kwargs: Any) -> Any:
    """A tensor on a GPU may be indexed by tensors on the CPU."""
    if all(each is None or each.device == x.device for each in indices):
        return NotImplemented
    return op(x, [None if each is None else each.to(x.device) for each in indices], *args, **kwargs)


def _norm_weights(rule: Any, v: torch.Tensor, gains: torch.Tensor, axis: int = 0) -> Any:
    """Eager's kernel reads the gains as a vector, whatever their shape."""
    weights, norms = rule(v, gains.reshape([-1] + [1] * (v.ndim - 1 - axis % v.ndim)), axis)
    return weights, norms.reshape(gains.shape)


def _weigh_in_dtype_of_input(x: torch.Tensor, target: Any, weight: Any = None, *args: Any) -> Any:
    """Tracing would promote the result."""
    if weight is None or weight.dtype == x.dtype:
        return NotImplemented
    return aten.binary_cross_entropy.default(x, target, weight.to(x.dtype), *args)


def _power_of_bools(x: torch.Tensor, exponent: Any) -> Any:
    """It is traced as giving integers."""
    is_logical = x.dtype == torch.bool and isinstance(exponent, bool)
    return x | (not exponent) if is_logical else NotImplemented


def _powers_of_bools(tensors: list[torch.Tensor], exponents: Any) -> Any:
    if all(x.dtype != torch.bool for x in tensors):
        return NotImplemented
    exponents = exponents if isinstance(exponents, list) else [exponents] * len(tensors)
    return list(map(aten.pow.Tensor_Scalar, tensors, exponents))


def _conjugate_number(x: Any) -> Any:
    """The gradient of `z * 2j` is traced with a view of the number."""
    if not isinstance(x, complex):
        return NotImplemented
    return torch.scalar_tensor(x.conjugate(), dtype=torch.complex128, device="cpu")


def _has_row_major_strides(x: torch.Tensor) -> bool:
    """Even on axes of size 1, and without a guard."""
    steps = (math.prod(x.shape[axis + 1 :]) for axis in range(x.ndim))
    return all(statically_known_true(a == b) for a, b in zip(x.stride(), steps, strict=True))


def _zeros_of_a_shape(x: torch.Tensor, **settings: Any) -> Any:
    """A forward pass would save x, or the zeros, for a gradient that needs only their shape."""
    if x.layout != torch.strided or not _has_row_major_strides(x):
        return NotImplemented
    if settings.pop("memory_format", None) not in (None, torch.preserve_format):
        return NotImplemented
    given = {name: value for name, value in settings.items() if value is not None}
    return aten.zeros.default(x.shape, **({"dtype": x.dtype, "device": x.device} | given))


def _checked(op: Any, rule: Any, *args: Any, **kwargs: Any) -> Any:
    refusals.check(op, *args, **kwargs)
    return NotImplemented if rule is None else rule(*args, **kwargs)


#: Each takes PyTorch's own rule first.
_CORRECTIONS: dict[Any, Callable[..., Any]] = {
    aten._native_batch_norm_legit_functional.default: _split_batch_norm,
    aten._weight_norm_interface.default: _norm_weights,
}


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """A lowering comes before a rule: it traces faster, and keeps eager's checks and strides."""
    lowerings.load()
    rules = core_decompositions()
    rules |= get_decompositions(
        [out_dtype, *(getattr(aten, name) for name in _BEYOND_CORE.split())]
    )
    rules = {op: rule for op, rule in rules.items() if not has_lowering(op) and op not in _UNSOUND}
    rules |= {op: functools.partial(_move_indices, op) for op in _INDEXING}
    rules |= {op: functools.partial(_scatter_into_copy, op) for op in _SCATTERS}
    for op, correct in _CORRECTIONS.items():
        rules[op] = functools.partial(correct, get_decompositions([op])[op])
    rules[aten.binary_cross_entropy.default] = _weigh_in_dtype_of_input
    rules[aten._conj.default] = _conjugate_number
    rules[aten.zeros_like.default] = _zeros_of_a_shape
    rules[aten.pow.Tensor_Scalar] = _power_of_bools
    rules[aten._foreach_pow.Scalar] = rules[aten._foreach_pow.ScalarList] = _powers_of_bools
    return rules | {op: functools.partial(_checked, op, rules.get(op)) for op in refusals.CHECKS}
