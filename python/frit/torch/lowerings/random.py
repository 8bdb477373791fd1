"""Random ops. Each draws from its own Philox key, which comes from a seed of torch's generator."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from frit import _native as native
from frit._native import DType, Tensor
from frit.torch.internals import run_and_save_rng_state, run_with_rng_state
from frit.torch.registry import Meta, Unsupported, aten, lower, lowering, normalize

_Draw = TypeVar("_Draw", bound=Callable[..., Any])
_KEY_BYTES = 8


def _random(*ops: Any) -> Callable[[_Draw], _Draw]:
    """Registers `draw(out, *arguments)`, whose draws then come from the op's key."""

    def register(draw: _Draw) -> _Draw:
        @lowering(*ops)
        def keyed(*args: Any, out: Any, key: Tensor) -> Any:
            return native.with_key(functools.partial(draw, out, *args), key)

        return draw

    return register


def _require(is_valid: bool) -> None:
    if not is_valid:
        raise Unsupported("its arguments are out of range")


def _floating(out: Meta) -> DType:
    _require(native.is_floating(out.dtype))
    return out.dtype


@_random(aten.rand.default, aten.rand_like.default)
def _rand(out: Meta, _: object) -> Tensor:
    return native.rand(out.shape, _floating(out))


@_random(aten.randn.default, aten.randn_like.default)
def _randn(out: Meta, _: object) -> Tensor:
    return native.randn(out.shape, _floating(out))


@_random(aten.uniform.default)
def _uniform(out: Meta, _: Tensor, low: float, high: float) -> Tensor:
    return native.uniform(low, high, out.shape, out.dtype)


@_random(aten.normal.Tensor_Tensor, aten.normal.Tensor_float, aten.normal.float_Tensor)
def _normal(out: Meta, mean: Tensor | float, deviation: Tensor | float) -> Tensor:
    _require(native.is_floating(out.dtype) and (isinstance(deviation, Tensor) or deviation >= 0))
    return native.normal(mean, deviation)


@_random(aten.normal.float_float)
def _normal_of_shape(out: Meta, mean: float, deviation: float, _: object = None) -> Tensor:
    _require(deviation >= 0)
    return native.normal(mean, deviation, out.shape, _floating(out))


@_random(aten.normal_functional.default)
def _normal_like(out: Meta, _: Tensor, mean: float, deviation: float) -> Tensor:
    return _normal_of_shape(out, mean, deviation)


@_random(aten.log_normal.default)
def _log_normal(out: Meta, _: Tensor, mean: float, deviation: float) -> Tensor:
    _require(deviation > 0)
    return native.log_normal(mean, deviation, out.shape, _floating(out))


@_random(aten.exponential.default)
def _exponential(out: Meta, _: Tensor, rate: float) -> Tensor:
    _require(rate > 0)
    return native.exponential(rate, out.shape, _floating(out))


@_random(aten.geometric.default)
def _geometric(out: Meta, _: Tensor, probability: float) -> Tensor:
    _require(0 < probability < 1)
    return native.geometric(probability, out.shape, out.dtype)


@_random(aten.cauchy.default)
def _cauchy(out: Meta, _: Tensor, median: float, width: float) -> Tensor:
    _require(width > 0)
    return native.cauchy(median, width, out.shape, _floating(out))


@_random(aten.randint.low)
def _randint(out: Meta, low: int, high: int, _: object = None) -> Tensor:
    dtype = DType.Int64 if native.is_floating(out.dtype) else out.dtype
    return native.randint(low, high, out.shape, dtype)


@_random(aten.randint.default)
def _randint_below(out: Meta, high: int, _: list[int]) -> Tensor:
    return _randint(out, 0, high)


@_random(aten.randint_like.default)
def _randint_like_below(out: Meta, _: Tensor, high: int) -> Tensor:
    return _randint(out, 0, high)


@_random(aten.randint_like.low_dtype)
def _randint_like(out: Meta, _: Tensor, low: int, high: int) -> Tensor:
    return _randint(out, low, high)


@_random(aten.randperm.default)
def _randperm(_: Meta, count: int) -> Tensor:
    return native.randperm(count)


@_random(aten.bernoulli.default)
def _bernoulli(_: Meta, probabilities: Tensor) -> Tensor:
    return native.bernoulli(probabilities)


@_random(aten.bernoulli.p, aten.bernoulli.Tensor)
def _bernoulli_like(out: Meta, _: Tensor, probability: Tensor | float) -> Tensor:
    if isinstance(probability, Tensor):
        return native.bernoulli(native.expand(probability, out.shape))
    return native.bernoulli(probability, out.shape)


@_random(aten.native_dropout.default)
def _dropout(_: object, x: Tensor, probability: float, train: bool | None) -> tuple[Tensor, Tensor]:
    if train is False:
        return x, native.ones(x.shape, DType.Bool)
    _require(native.is_floating(x.dtype))
    return native.native_dropout(x, probability)


# Activation checkpointing runs a random op again in the backward graph. What the forward graph
# saves for that has the size of the state of torch's generator, and starts with the op's key.


def _lower_wrapped(
    op: Any, args: Any, kwargs: Any, out: Any, metas: list[Any], key: Tensor
) -> object:
    return lower(
        op,
        args,
        kwargs,
        out=lambda: out,
        metas=lambda: normalize(op, metas, kwargs)[0],
        key=lambda: key,
    )


@lowering(run_and_save_rng_state)
def _draw_and_save(
    op: Any, *args: Any, out: list[Any], metas: list[Any], key: Tensor, **kwargs: Any
) -> list[object]:
    state = native.bitcast(native.reshape(key, [1]), DType.UInt8)
    padded = native.pad(state, [(0, out[0].shape[0] - _KEY_BYTES)])
    return [padded, _lower_wrapped(op, args, kwargs, out[1], metas[1:], key)]


@lowering(run_with_rng_state)
def _draw_again(
    state: Tensor, op: Any, *args: Any, out: Any, metas: list[Any], **kwargs: Any
) -> object:
    key = native.reshape(native.bitcast(native.narrow(state, 0, 0, _KEY_BYTES), DType.Int64), [])
    return _lower_wrapped(op, args, kwargs, out, metas[2:], key)
