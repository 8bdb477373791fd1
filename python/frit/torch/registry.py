"""The table of lowerings, each of which builds one ATen op from frit's tensors.

    @lowering(aten.mean.dim)
    def _mean(x: Tensor, axes: list[int] | None, keepdim: bool, *, out: Meta) -> Tensor:
        return native.mean(x.to(out.dtype), axes or None, keepdim)

A lowering takes the op's positional arguments, all of them, with the defaults filled in. Tensors
arrive as frit's, though PyTorch may pass a number in place of one; sizes as ints; dtypes as DTypes.
It names the op's keyword-only arguments, and may leave out those that only say where and how the
result is stored. It may also ask, by keyword-only parameters, for:

    out     the Meta of the result, or a list of them for an op with several results
    metas   the positional arguments, with a Meta in place of each tensor
    counted a function, which an op whose size depends on the data calls first, with that size as a
            0-d tensor
    key     a 0-d int64 tensor that differs for each random op and each call

It returns a tensor of the expected shape, in any dtype, or a sequence of them with None for any
that the op does not produce. For a case that frit lacks it raises Unsupported, and for one that
PyTorch runs faster it first calls `prefer_pytorch`.

A size may be a symbolic Size, which does arithmetic as an int does, and another number may be a
Varying, which only `converted` can read. Any use of one whose result depends on the call raises,
and the lowering is then called again with plain numbers, once for each value that they take.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch

from frit import fallback
from frit.torch.internals import OpOverload, schema_of
from frit.torch.shapes.meta import Meta, Outrun, Unsupported, frit_dtype

__all__ = [
    "Meta",
    "Unsupported",
    "aten",
    "has_lowering",
    "lower",
    "lowering",
    "prefer_pytorch",
    "prims",
]

aten: Any = torch.ops.aten
prims: Any = torch.ops.prims

_Function = TypeVar("_Function", bound=Callable[..., Any])
#: For fewer elements, a call of PyTorch costs more than its library gains.
_MANY = 1 << 12
_REQUESTS = frozenset({"out", "metas", "counted", "key"})
_STORAGE_KEYWORDS = frozenset(
    {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "generator"}
)


@dataclasses.dataclass(frozen=True)
class _Lowering:
    function: Callable[..., Any]
    keywords: frozenset[str]


_lowerings: dict[object, _Lowering] = {}


def lowering(*ops: Any) -> Callable[[_Function], _Function]:
    """Registers the decorated function for each overload."""

    def register(function: _Function) -> _Function:
        parameters = inspect.signature(function).parameters.values()
        keywords = frozenset(each.name for each in parameters if each.kind == each.KEYWORD_ONLY)
        for op in ops:
            if op in _lowerings:
                raise ValueError(f"frit: {op} has two lowerings")
            if isinstance(op, OpOverload):
                needed = {
                    name for name, _, is_keyword_only in _parameters_of(op) if is_keyword_only
                }
                if ignored := needed - keywords - _STORAGE_KEYWORDS:
                    raise ValueError(f"frit: the lowering of {op} ignores {sorted(ignored)}")
            _lowerings[op] = _Lowering(function, keywords)
        return function

    return register


def prefer_pytorch(out: Meta, library: str, elements: int = _MANY) -> None:
    """Returns for a GPU, where nothing has been timed, and if fallbacks are forbidden."""
    is_small = type(elements) is int and elements < _MANY
    if out.device.type == "cpu" and fallback.is_allowed() and not is_small:
        raise Outrun(f"{library} is faster")


def has_lowering(op: object) -> bool:
    return op in _lowerings


def lower(
    op: object, args: Sequence[Any], kwargs: Mapping[str, Any], **requests: Callable[[], Any]
) -> Any:
    """Calls an op's lowering. Each request is computed only if the lowering asks for it."""
    if op not in _lowerings:
        raise Unsupported("frit has no lowering for it")
    entry = _lowerings[op]
    args, kwargs = normalize(op, args, kwargs)
    if isinstance(op, OpOverload):
        keywords = {name: value for name, value in kwargs.items() if name in entry.keywords}
    else:
        keywords = dict(kwargs)
    keywords |= {name: requests[name]() for name in entry.keywords & _REQUESTS}
    return entry.function(*args, **keywords)


def normalize(
    op: object, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Sequence[Any], Mapping[str, Any]]:
    """Every positional argument by position, and every keyword-only one by name."""
    if not isinstance(op, OpOverload):
        return args, kwargs
    positional, keywords = [], {}
    for index, (name, default, is_keyword_only) in enumerate(_parameters_of(op)):
        value = _convert(args[index] if index < len(args) else kwargs.get(name, default))
        if name == "generator" and value is not None:
            raise Unsupported("frit cannot draw from a given generator")
        if is_keyword_only:
            keywords[name] = value
        else:
            positional.append(value)
    return positional, keywords


@functools.cache
def _parameters_of(op: OpOverload) -> list[tuple[str, Any, bool]]:
    return [(each.name, each.default_value, each.kwarg_only) for each in schema_of(op).arguments]


def _convert(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_convert(part) for part in value]
    if isinstance(value, torch.dtype):
        return frit_dtype(value)
    if isinstance(value, complex) or (isinstance(value, int) and not -(2**63) <= value < 2**63):
        raise Unsupported(f"no dtype of frit holds {value}")
    return value
