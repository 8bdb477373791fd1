"""Ops that take another way where their operands are large or uneven."""

import pytest
import torch
from torch.nn import functional

import frit
from support import check, check_call, compile_whole, leaf


@pytest.mark.cpu_only
@pytest.mark.usefixtures("fallbacks_allowed")
@pytest.mark.filterwarnings("error::frit.FallbackWarning")
@pytest.mark.parametrize(("rows", "p", "calls"), [(100, 2, 2), (100, 3, 0), (20, 2, 0)])
def test_pytorch_takes_many_pairs_of_a_simple_norm(rows: int, p: int, calls: int) -> None:
    before = frit.stats().fallback_ops
    check(lambda x: functional.pdist(x * 2, p) + 1, leaf(rows, 5), atol=1e-4, rtol=1e-4)
    assert frit.stats().fallback_ops - before == calls


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("counts", [(3, 5), (4, 15), (None, 4), (3, 2, 5)], ids=str)
def test_uneven_windows_are_averaged_axis_by_axis(counts: tuple, dynamic: bool) -> None:
    def pool(x):
        return getattr(functional, f"adaptive_avg_pool{len(counts)}d")(x, counts)

    compiled = compile_whole(pool, dynamic=dynamic)
    for sizes in [(7, 8, 11), (9, 10, 13)]:
        x = torch.randn(2, 6, *sizes[-len(counts) :])
        x[0, 0].view(-1)[0] = torch.inf
        check_call(compiled, pool, x.requires_grad_())


def test_uneven_windows_of_16_bits_round_once() -> None:
    x = torch.randn(8, 20, 23).bfloat16()
    got = compile_whole(lambda x: functional.adaptive_avg_pool2d(x, 6))(x)
    want = functional.adaptive_avg_pool2d(x.double(), 6)
    torch.testing.assert_close(got.double(), want, rtol=2**-8, atol=1e-6)
