"""Special functions, histograms, fractional pooling and the random ops that are made of others."""

import functools
import math

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from torch import special

import frit
from support import check, compile_whole, leaf

FAMILIES = {
    "growing": "i0 i0e i1 i1e modified_bessel_i0 modified_bessel_i1",
    "decaying": "modified_bessel_k0 modified_bessel_k1 scaled_modified_bessel_k0 "
    "scaled_modified_bessel_k1",
    "waves": "bessel_j0 bessel_j1 bessel_y0 bessel_y1 spherical_bessel_j0",
    "normal": "erfcx log_ndtr erfinv ndtri",
    "gamma": "digamma",
}


def everywhere(lowest=-math.inf):
    sizes = torch.cat([torch.logspace(-44, 38, 500), torch.linspace(0, 12, 1201)])
    sizes = torch.cat([sizes, torch.tensor([1 - 2**-24, 1, 2, 88, math.inf, math.nan])])
    x = torch.cat([sizes, -sizes])
    return x[~(x < lowest)]


def check_values(function, *args):
    """In places eager's own float32 is further off than that, and then its float64 decides."""
    wide = [each.double() for each in args]
    results = compile_whole(function)(*args), function(*args), function(*wide)
    for found, *references in zip(*results, strict=True):
        near = [found.isclose(each.float(), 2e-5, 1e-6, equal_nan=True) for each in references]
        assert found[~(near[0] | near[1])].tolist() == []


@pytest.mark.parametrize("family", FAMILIES)
def test_functions_over_all_of_float32(family):
    functions = [getattr(special, name) for name in FAMILIES[family].split()]
    check_values(lambda x: [each(x) for each in functions], everywhere())


def test_polygamma_and_zeta():
    def function(q, s):
        return [special.polygamma(order, q) for order in (1, 2, 3, 9)] + [special.zeta(s, q)]

    # Eager takes a step for each integer between q and zero.
    check_values(function, everywhere(-100), torch.tensor([[0.5], [1], [1.01], [2], [3], [7.5]]))


@pytest.mark.parametrize("shifted", ["", "shifted_"])
def test_chebyshev_polynomials(shifted):
    kinds = [getattr(special, f"{shifted}chebyshev_polynomial_{kind}") for kind in "tuvw"]

    def function(x, degrees):
        return [kind(x, degree) for kind in kinds for degree in (degrees, 0, 1, 5)]

    degrees = torch.tensor([-1, 0, 1, 2, 2.9, 5, 8, 11, math.nan])
    check(function, torch.arange(-48, 49)[:, None] / 16, degrees, rtol=1e-4, atol=1e-5)


def test_gradients_of_special_functions():
    def function(x):
        return x.lgamma() + x.digamma() + x.erfinv() + x.i0() + special.i1e(x) + special.ndtri(x)

    check(function, (torch.rand(40) * 0.8 + 0.1).requires_grad_())


def test_integers_and_16_bit_floats_are_computed_in_float32():
    check(lambda n, x: (n.i0(), n.digamma(), x.erfinv()), torch.arange(9), torch.rand(9).bfloat16())


@pytest.mark.filterwarnings("ignore::frit.FallbackWarning")
@pytest.mark.usefixtures("fallbacks_allowed")
def test_float64_keeps_its_precision():
    check(lambda x: x.i0() + x.digamma(), torch.rand(9).double(), rtol=1e-14, atol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_frexp(dtype):
    limits = torch.finfo(dtype)
    x = torch.tensor([0, limits.tiny * 0.75, limits.tiny, 0.3, 1, limits.max], dtype=dtype)
    check(lambda x: x.frexp(), torch.cat([x, -x, everywhere().to(dtype)]), rtol=0, atol=0)


def test_fractional_pooling():
    def function(x, volume, phases):
        options = {"return_indices": True}
        return (
            F.fractional_max_pool2d(x, (3, 2), (5, 7), _random_samples=phases[..., :2], **options),
            F.fractional_max_pool3d(volume, 2, (1, 4, 3), _random_samples=phases, **options),
        )

    x = torch.randn(2, 3, 12, 11).round()
    x[0, 0, 3:5] = math.nan
    check(function, x.requires_grad_(), leaf(2, 3, 4, 9, 7), torch.rand(2, 3, 3))


def test_histc():
    def function(x, y):
        return x.histc(7), y.histc(10, -1, 1), torch.ones_like(x).histc(4)

    y = torch.cat([torch.arange(-12, 13) / 10, torch.tensor([math.nan, math.inf])])
    check(function, torch.randn(30, 40), y)
    with pytest.raises(frit.Error, match="not finite"):
        compile_whole(function)(y, y)


def test_rrelu_draws_a_slope_for_each_negative_element():
    x = leaf(20_000)
    y = compile_whole(lambda x: F.rrelu(x, 0.1, 0.3, training=True))(x)
    (slopes,) = torch.autograd.grad(y.sum(), x)
    torch.testing.assert_close(y, x * slopes)
    assert (slopes[x > 0] == 1).all()
    quantiles = slopes[x < 0].quantile(torch.linspace(0, 1, 5))
    torch.testing.assert_close(quantiles, torch.linspace(0.1, 0.3, 5), rtol=0, atol=0.005)
    check(lambda x: F.rrelu(x), leaf(9))


@pytest.mark.parametrize(("count", "replacement"), [(1, False), (2, False), (3, True)])
def test_multinomial_has_eagers_distribution(count, replacement):
    draw = functools.partial(torch.multinomial, num_samples=count, replacement=replacement)
    compiled, weights = compile_whole(draw), torch.tensor([0.0, 1, 5, 0, 2, 0]).repeat(20_000, 1)
    found, wanted = (F.one_hot(each(weights), 6).float().mean(0) for each in (compiled, draw))
    torch.testing.assert_close(found, wanted, rtol=0, atol=0.02)
    assert not found[:, weights[0] == 0].any()
    for bad in (-1, math.nan, math.inf, 0):
        weights[7] = weights[0] * bad
        with pytest.raises(frit.Error, match="multinomial"):
            compiled(weights)
