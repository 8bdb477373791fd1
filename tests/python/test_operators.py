"""The edges of ATen's semantics that PyTorch's OpInfo samples do not reach."""

import math
from collections.abc import Iterator

import pytest
import torch
import torch.nn.functional as functional
from torch import Tensor

import frit
from support import Function, check, compile_whole, leaf

SPECIAL = torch.tensor([math.nan, math.inf, -math.inf, 0.0, -0.0, 1e-45, -1.5, 2.5, 3e38])
BYTES = torch.tensor([0, 3, 44, 128, 255], dtype=torch.uint8)


def test_numbers_narrow_to_an_integer_dtype_as_in_eager() -> None:
    def narrow(x: Tensor) -> list[Tensor]:
        compared = [x == -1, x > -1, x < 300]
        filled = [x.masked_fill(x > 9, -1), torch.full_like(x, -2)]
        return [*compared, *filled, x + 300, x.add(x, alpha=3), 7 - x, x.clamp(-1, 300), x << 9]

    check(narrow, BYTES)


@pytest.mark.cpu_only
def test_a_number_to_search_for_narrows_too() -> None:
    check(lambda x: [torch.searchsorted(x, 300), torch.bucketize(-2, x)], BYTES)
    tenth = torch.tensor(0.1, dtype=torch.float64)
    check(lambda x, y: torch.searchsorted(x, y, right=True), torch.tensor([0, 0.1, 1]), tenth)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64])
def test_a_range_of_integers_truncates_its_start_and_step(dtype: torch.dtype) -> None:
    check(lambda: torch.arange(0.5, 9, 1.5, dtype=dtype))


def test_rounding_to_more_decimals_than_a_float_can_scale_by() -> None:
    check(lambda x: [x.round(decimals=400), x.round(decimals=-400)], SPECIAL)


def test_promotion() -> None:
    def promote(flags: Tensor, small: Tensor, half: Tensor, wide: Tensor) -> list[Tensor]:
        on_flags = [flags + flags, flags + 1, flags * 2.5, flags**2, flags.sum(), flags.cumsum(0)]
        mixed = [small + wide, small / small, half * wide, half + small, small.clamp(min=0.5)]
        joined = [torch.cat([small, half]), torch.cat([small, half[:0]]), small.any(0)]
        return [
            *on_flags,
            *mixed,
            *joined,
            torch.where(flags, small, wide),
            half.sum(dtype=wide.dtype),
        ]

    check(
        promote, BYTES > 9, BYTES, torch.randn(5).half(), torch.tensor(1 / 3, dtype=torch.float64)
    )


@pytest.fixture
def default_float64() -> Iterator[None]:
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.usefixtures("default_float64")
def test_integers_become_floats_of_the_default_dtype() -> None:
    def convert(x: Tensor) -> list[Tensor]:
        return [x / 7, x.sqrt(), x * 0.1, x.add(x * 0.1, alpha=0.3), x.sigmoid(), x > 2.0**24 + 0.5]

    check(convert, torch.tensor([1, 3, 2**24 + 1]), rtol=1e-14, atol=0)


@pytest.mark.cpu_only
def test_nan_infinity_and_the_sign_of_zero() -> None:
    def special(x: Tensor, y: Tensor) -> list[Tensor]:
        results = [x.relu(), x.sign(), x.round(), x.clamp(0, 1), x.clamp(max=-0.0), 0 - x, x + 0]
        results += [x.copysign(y), x.nextafter(y), x.nan_to_num(), x // 2, x.fmod(2), x.angle()]
        signs = [each.signbit() & (each == 0) for each in results]
        return [*results, *signs, x.fmax(y), x.fmin(y), x.maximum(y), x.clamp(y), x.hypot(y)]

    check(special, SPECIAL[:, None], SPECIAL, rtol=1e-6, atol=0)


@pytest.mark.cpu_only
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_gradients_of_activations_at_nan_and_at_their_corners(dtype: torch.dtype) -> None:
    activations: list[Function] = [
        functional.relu6,
        functional.hardswish,
        functional.selu,
        lambda x: functional.hardtanh(x, -0.1, 0.1),
        lambda x: functional.celu(x, 0.5),
        lambda x: functional.elu(x * 1, 2.0, inplace=True),
    ]
    points = torch.tensor([math.nan, -4, -3, -1, -0.1, 0, 0.05, 0.1, 2, 3, 6, 7], dtype=dtype)
    check(
        lambda *xs: [activate(x) for activate, x in zip(activations, xs, strict=True)],
        *(points.clone().requires_grad_() for _ in activations),
    )


@pytest.mark.cpu_only
def test_nan_and_ties_in_orders_and_scans() -> None:
    def order(x: Tensor) -> list[object]:
        ranked = [
            x.sort(),
            x.sort(dim=1, descending=True, stable=True),
            x.median(1),
            x.nanmedian(1)[0],
        ]
        found = [torch.searchsorted(x.sort()[0], x, right=side) for side in (False, True)]
        return [*ranked, *found, x.max(1), x.min(1), x.cummax(1), x.cummin(1), x.logcumsumexp(1)]

    rows = [[1, 3, 3, math.nan, 0, math.nan], [-math.inf, -math.inf, -900, 5, math.inf, math.inf]]
    check(order, torch.tensor(rows))


@pytest.mark.cpu_only
def test_16_bit_ops_round_once() -> None:
    def formulas(x: Tensor, y: Tensor) -> list[Tensor]:
        return [x * 1e-5, x.round(decimals=1), x.ldexp(torch.tensor([-20])), x.mean(1), y.cumsum(1)]

    x = torch.randint(-2000, 2000, (7, 256)).half() * 16
    check(formulas, x, torch.ones(1, 999, dtype=torch.bfloat16), rtol=0, atol=0)


def test_ldexp_where_the_power_alone_overflows() -> None:
    got = compile_whole(torch.ldexp)(
        torch.tensor([2.0**-140, 2.0**100, 0]), torch.tensor([200, -200, 999])
    )
    assert got.tolist() == [2.0**60, 2.0**-100, 0]


def test_empty_and_0d_operands() -> None:
    def degenerate(hollow: Tensor, point: Tensor, zero: Tensor) -> list[object]:
        none = zero[None][:0]
        on_hollow = [hollow.mean(0), hollow.amax(1), hollow.logsumexp(0), hollow.cumsum(0)]
        on_hollow += [
            hollow.sort(0)[1],
            hollow[none],
            hollow.roll(1, 0),
            hollow.index_fill(0, none, 1),
        ]
        on_point = [point.sum(0), point.argmax(-1), point.cumprod(0), point.sort(), point.topk(1)]
        on_point += [point.gather(0, zero), point.scatter_add(0, zero, point), point.flip(0)]
        return [*on_hollow, *on_point, point.index_select(0, zero), (hollow > 0).any(dim=())]

    check(degenerate, torch.empty(0, 3), torch.tensor(2.5), torch.tensor(0))


def test_assignment_under_a_mask() -> None:
    def assign(x: Tensor, row: Tensor, mask: Tensor) -> list[Tensor]:
        first, second = x.clone(), x.clone()
        first[mask] = 2.0
        second[:, mask[0]] = row[0]
        return [first, second, x.index_put((mask[:, 0],), row, accumulate=True)]

    check(assign, torch.randn(4, 5), torch.randn(5), torch.rand(4, 5) < 0.5)


def test_as_strided_reads_an_intermediate_in_storage_order() -> None:
    def restride(x: Tensor) -> list[Tensor]:
        y = x.sin()
        windows = y.as_strided((3, 4, 2), (2, 1, 9), 1).cos()
        repeated = y.as_strided((2, 3), (0, 5), 4).exp()
        return [windows, repeated, y.contiguous().as_strided_scatter(repeated, (2, 3), (1, 7), 2)]

    check(restride, leaf(6, 4).t())


BAD_INDICES: dict[str, tuple[Function, int]] = {
    "embedding": (lambda x, i: functional.embedding(i, x), -1),
    "index_select": (lambda x, i: x.index_select(0, i), 4),
    "gather": (lambda x, i: x.gather(1, i[None]), -1),
    "index": (lambda x, i: x[:, i], -4),
    "index_put": (lambda x, i: x.index_put((i,), x[0]), 4),
    "index_add": (lambda x, i: x.index_add(0, i, x[:2]), -1),
    "index_copy": (lambda x, i: x.index_copy(0, i, x[:2]), -1),
    "scatter": (lambda x, i: x.scatter(0, i[None], 1.0), 2**40),
}


@pytest.mark.parametrize("name", BAD_INDICES)
def test_a_bad_index_raises(name: str) -> None:
    function, bad = BAD_INDICES[name]
    x, indices = torch.randn(4, 3), torch.tensor([1, bad])
    with pytest.raises((IndexError, RuntimeError)):
        function(x.cpu(), indices.cpu())  # On a GPU it would be fatal.
    with pytest.raises(frit.BadIndexError):
        compile_whole(function)(x, indices)
