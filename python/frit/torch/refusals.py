"""Operands that eager refuses, though PyTorch traces them. They would be broadcast or converted.

A check takes the op's traced arguments. Comparing symbolic sizes guards that they stay as they are.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing
from torch.fx.experimental.symbolic_shapes import (
    free_unbacked_symbols,
    guard_or_true,
    statically_known_true,
)

from frit._native import Error
from frit.torch.registry import aten

Check = Callable[..., None]

CHECKS: dict[Any, list[Check]] = {}


def check(op: Any, *args: Any, **kwargs: Any) -> None:
    try:
        with disable_proxy_modes_tracing():
            for each in CHECKS[op]:
                each(*args, **kwargs)
    except Error as error:
        raise Error(f"frit: {op.overloadpacket.__name__}: {error}") from None


def _checks(names: str) -> Callable[[Check], Check]:
    def register(function: Check) -> Check:
        for name in names.split():
            packet = getattr(aten, name)
            op = getattr(packet, "default" if "default" in packet.overloads() else "Tensor")
            CHECKS.setdefault(op, []).append(function)
        return function

    return register


def _require_shape(role: str, found: Sequence[int], wanted: Sequence[int]) -> None:
    pairs = zip(found, wanted, strict=False)
    if len(found) != len(wanted) or not all(guard_or_true(a == b) for a, b in pairs):
        raise Error(f"expected {role} of shape {list(wanted)}, and got {list(found)}")


def _require_broadcast(found: Sequence[int], wanted: Sequence[int]) -> None:
    pairs = zip(reversed(found), reversed(wanted), strict=False)
    if len(found) > len(wanted) or not all(guard_or_true((a == b) | (a == 1)) for a, b in pairs):
        raise Error(f"cannot broadcast an operand of shape {list(found)} to {list(wanted)}")


def _require_one_dtype(*operands: object) -> None:
    if len(dtypes := {str(each.dtype) for each in operands if isinstance(each, Tensor)}) > 1:
        raise Error(f"its operands must have one dtype, and have {' and '.join(sorted(dtypes))}")


@_checks("mm bmm mv addmm addmv addbmm baddbmm _cdist_forward grid_sampler_2d")
@_checks("complex polar")
def _one_dtype(*operands: object, **_: object) -> None:
    _require_one_dtype(*operands)


@_checks("native_layer_norm native_group_norm _native_batch_norm_legit_no_training")
@_checks("_native_batch_norm_legit_functional nll_loss_forward nll_loss2d_forward")
@_checks("_embedding_bag _embedding_bag_forward_only")
def _parameters(x: Tensor, *operands: object) -> None:
    """A norm of 16-bit floats may have float32 parameters."""
    for each in operands:
        if not (isinstance(each, Tensor) and each.is_floating_point()):
            continue
        if not (x.dtype.itemsize == 2 and each.dtype == torch.float32):
            _require_one_dtype(x, each)


@_checks("addmm")
def _bias(bias: Tensor, a: Tensor, b: Tensor, **_: object) -> None:
    _require_broadcast(bias.shape, (*a.shape[:1], *b.shape[1:]))


@_checks("index_add index_reduce index_copy")
def _rows(x: Tensor, axis: int, indices: Tensor, source: Tensor, *_: object, **__: object) -> None:
    _require_one_dtype(x, source)
    if x.ndim and source.ndim:
        wanted = list(x.shape)
        wanted[axis] = indices.numel()
        _require_shape("a source", source.shape, wanted)


@_checks("put")
def _elements(x: Tensor, indices: Tensor, source: Tensor, *_: object) -> None:
    _require_one_dtype(x, source)
    _require_shape("a flattened source", [source.numel()], [indices.numel()])


@_checks("index_put")
def _masks(x: Tensor, indices: Sequence[Tensor | None], values: Tensor, *_: object) -> None:
    axis, has_mask = 0, False
    for index in indices:
        if index is not None and index.dtype in (torch.bool, torch.uint8):
            _require_shape("a mask", index.shape, x.shape[axis : axis + index.ndim])
            axis, has_mask = axis + index.ndim, True
        else:
            axis += 1
    if not (has_mask and guard_or_true(values.numel() == 1)):  # That is a `masked_fill`.
        _require_one_dtype(x, values)


def _register_scatter(name: str) -> None:
    @_checks(f"{name}_scatter")
    def fills_its_view(x: Tensor, source: Tensor, *args: Any) -> None:
        if free_unbacked_symbols([x, *args]):  # The view would get a symbol that no op defines.
            return
        _require_shape("a source", source.shape, getattr(aten, name)(x, *args).shape)


for _name in ("slice", "select", "diagonal"):
    _register_scatter(_name)


@_checks("as_strided_scatter")
def _reach(x: Tensor, _: Tensor, shape: Any, strides: Any, offset: Any = None) -> None:
    last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    last += x.storage_offset() if offset is None else offset
    is_outside = statically_known_true(last * x.element_size() >= x.untyped_storage().nbytes())
    if is_outside and all(statically_known_true(size > 0) for size in shape):
        raise Error(f"a view of shape {list(shape)} and strides {list(strides)} leaves the storage")


@_checks("bucketize")
def _bounds(_: Tensor, bounds: Tensor, **__: object) -> None:
    _require_shape("boundaries", bounds.shape, [bounds.numel()])


@_checks("nll_loss2d_forward")
def _labels(x: Tensor, labels: Tensor, *_: object) -> None:
    _require_shape("a target", labels.shape, (*x.shape[:1], *x.shape[2:]))


@_checks("binary_cross_entropy binary_cross_entropy_with_logits soft_margin_loss")
def _weights(x: Tensor, *operands: object) -> None:
    for each in operands:
        if isinstance(each, Tensor):
            _require_broadcast(each.shape, x.shape)
