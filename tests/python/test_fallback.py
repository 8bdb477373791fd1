"""What PyTorch runs in frit's place, and how errors reach the user."""

import warnings
from collections.abc import Iterator

import pytest
import torch
from torch import Tensor

import frit
from frit import _native, fallback
from frit.torch import registry
from support import check, check_call, compile_whole, leaf

pytestmark = pytest.mark.filterwarnings("ignore::frit.FallbackWarning")


@torch.library.custom_op("frit_test::reverse", mutates_args=())
def reverse(x: Tensor) -> Tensor:
    """Its result is laid out otherwise than its fake says."""
    return x.flip(0).t().contiguous().t()


reverse.register_fake(lambda x: x.new_empty(x.shape))


@torch.library.custom_op("frit_test::double_", mutates_args=["x"])
def double_(x: Tensor) -> None:
    x.mul_(2)


@pytest.fixture
def never_warned(monkeypatch: pytest.MonkeyPatch) -> Iterator[list[warnings.WarningMessage]]:
    monkeypatch.setattr(fallback, "_warned", set())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", frit.FallbackWarning)
        yield caught


def _twice_reversed(x: Tensor) -> Tensor:
    y = x.sin()
    return reverse(reverse(y * 2) + x).cos() + y


@pytest.mark.usefixtures("fallbacks_allowed")
def test_an_unknown_op_runs_between_kernels_with_one_warning(
    never_warned: list[warnings.WarningMessage],
) -> None:
    before = frit.stats()
    check(_twice_reversed, torch.randn(4, 5), strides=False)
    after = frit.stats()
    assert after.fallback_ops - before.fallback_ops == 2
    assert after.kernels_launched - before.kernels_launched == 3
    line = _twice_reversed.__code__.co_firstlineno + 2
    (warning,) = never_warned
    assert f"frit_test.reverse.default (test_fallback.py:{line})" in str(warning.message)


@torch.library.custom_op("frit_test::state", mutates_args=())
def state(x: Tensor) -> Tensor:
    """Like the state of a generator, it is not what is traced, and only PyTorch reads it."""
    return x.new_zeros(16, dtype=torch.uint8)


state.register_fake(lambda x: x.new_empty(5, dtype=torch.uint8))


@pytest.mark.usefixtures("fallbacks_allowed")
def test_a_program_does_not_take_the_operands_of_an_op_that_it_gave_up(
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    def give_up(x: _native.Tensor) -> None:
        raise registry.Unsupported("it is a test")

    monkeypatch.setitem(
        registry._lowerings, torch.ops.aten.max.default, registry._Lowering(give_up, frozenset())
    )
    check(lambda x: (state(x).max(), x.sin()), torch.randn(3))


def test_fallbacks_can_be_forbidden(monkeypatch: pytest.MonkeyPatch) -> None:
    compiled = compile_whole(_twice_reversed)
    with pytest.raises(frit.FallbackError, match="frit_test.reverse"):
        compiled(torch.randn(4, 5))
    monkeypatch.setenv("FRIT_FALLBACK", "no")
    with pytest.raises(frit.Error, match="FRIT_FALLBACK must be 0 or 1"):
        compiled(torch.randn(4, 5))


@pytest.mark.usefixtures("fallbacks_allowed")
def test_a_dtype_that_frit_lacks_with_gradients_and_mutation() -> None:
    def function(x: Tensor, z: Tensor) -> tuple[Tensor, ...]:
        z.copy_(z.float() * 2)
        return x.sin().to(z.dtype).float() * z.float() + x, z[1:]

    check(function, leaf(3, 8), torch.randn(8).to(torch.float8_e5m2))


@pytest.mark.usefixtures("fallbacks_allowed")
def test_a_device_that_frit_lacks() -> None:
    result = compile_whole(lambda x: x.sin().sum(0))(torch.empty(3, 4, device="meta"))
    assert (result.device.type, result.shape) == ("meta", (4,))


@pytest.mark.usefixtures("fallbacks_allowed")
def test_a_mutating_custom_op() -> None:
    def function(x: Tensor) -> tuple[Tensor, ...]:
        before, y = x + 1, x.cos()
        double_(x)
        double_(y[1:])
        return before, x * y

    check(function, torch.randn(6))


@pytest.mark.usefixtures("fallbacks_allowed")
def test_a_fault_in_a_lowering_is_never_a_fallback(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(registry, "_lowerings", dict(registry._lowerings))
    registry.lowering(torch.ops.frit_test.reverse.default)(lambda x: _native.flatten(x))
    with pytest.raises(frit.InternalError, match=r"(?s)shape \[20\].*\[4, 5\].*test_fallback.py"):
        compile_whole(_twice_reversed)(torch.randn(4, 5))


def test_a_bad_index_names_the_line_and_leaves_the_function_usable() -> None:
    def function(x: Tensor, rows: Tensor) -> Tensor:
        return x[rows] + 1

    compiled = compile_whole(function)
    line = function.__code__.co_firstlineno + 1
    with pytest.raises(IndexError, match=rf"index 7 .*test_fallback.py:{line}"):
        compiled(torch.randn(3, 2), torch.tensor([0, 7]))
    check_call(compiled, function, torch.randn(3, 2), torch.tensor([2, -3]))
