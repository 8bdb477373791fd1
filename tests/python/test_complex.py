"""Complex tensors, which kernels hold as pairs of reals."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F  # noqa: N812

import frit
from support import check, check_call, compile_whole, leaf

quietly = pytest.mark.filterwarnings("ignore::frit.FallbackWarning")


def numbers(*shape, dtype=torch.complex64, learns=False):
    return torch.randn(shape, dtype=dtype, requires_grad=learns)


def arithmetic(z, w, x):
    return (
        z * w + x - 2j,
        (1 - z) / w.conj() * x,
        torch.add(z, w, alpha=2 - 1j) / 3,
        z.abs() + w.angle(),
        z.exp() + w.log() - z.sqrt() * w.sgn(),
        z.sin() + w.cosh() + z.log10(),
        z**2 + w**3 + z.reciprocal(),
        torch.polar(x.abs(), z.real) - torch.complex(x, z.conj().imag),
        torch.where(x > 0, z, w),
        (z == w) | (z != 1j) & z.isnan() | z.isinf(),
    )


def sums_and_products(z, w, x):
    return (
        z.sum(),
        z.sum(-1, keepdim=True) + w.mean(0).cumsum(0),
        torch.linalg.vector_norm(z, dim=1),
        z.var(0) + w.std() + z.detach().prod(0),
        z @ w.mH,
        torch.addmm(z[:, :1], z, w.T, beta=2j, alpha=0.5),
        z[None] @ w.T[None],
        z @ w[0],
        torch.vdot(z[0], w[1]) + z[1].dot(w[0]),
    )


def moves(z, w, x):
    rows = torch.arange(4) % 3
    return (
        torch.cat([z, x, w.conj()], -1).flip(-1).roll(1, -1),
        torch.stack([z, w], -1)[rows],
        z.index_add(0, rows[:3], w[:3], alpha=2),
        F.pad(z, (1, 2)).tril(),
        z.masked_fill(x > 0, 1j).t().contiguous(),
        z.to(torch.complex128) + x.cfloat() + torch.ones_like(z) + torch.full_like(w, 2 - 1j),
        z.bool(),
    )


def views(z, w, x):
    y = z * w
    return (
        y,
        y.mH[1:],
        y.imag,
        y.conj().imag,
        torch.view_as_real(y),
        y.diagonal(1, -1, -2),
        y.unfold(-1, 2, 3).permute(-1, 0, 1),
        y.unsqueeze(-1).expand(-1, -1, 3).select(-2, -1),
        y.view(-1, 1).squeeze(-1).split(7, -1)[1],
        torch.view_as_complex(x[:, :4].sin().view(-1, 2)),
    )


@pytest.mark.parametrize("function", [arithmetic, sums_and_products, moves, views])
@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_values_strides_and_aliasing_are_eagers(function, dtype):
    z, w = numbers(5, 18, dtype=dtype), numbers(18, 5, dtype=dtype).mH
    check(function, z, w, torch.randn(5, 18, dtype=dtype.to_real()))


@pytest.mark.parametrize("function", [arithmetic, sums_and_products, moves])
def test_gradients(function):
    check(function, numbers(5, 6, learns=True), numbers(5, 6, learns=True), leaf(5, 6))


def test_one_compile_serves_all_sizes():
    def function(z, x):
        y = z * torch.view_as_complex(x).conj()
        return (y @ y.mH).abs().sum(0), y.t()[1:] * 2j

    compiled = compile_whole(function, dynamic=True)
    check_call(compiled, function, numbers(5, 7, learns=True), leaf(5, 7, 2))
    before = frit.stats().compile_seconds
    check_call(compiled, function, numbers(9, 4, learns=True), leaf(9, 4, 2))
    assert frit.stats().compile_seconds == before


@pytest.mark.parametrize("look", [torch.clone, torch.conj, torch.t])
def test_writes_reach_inputs_through_every_kind_of_view(look):
    def function(z, x):
        z.mul_(2j)
        z.conj()[0].add_(1j)
        torch.view_as_complex(x).div_(z[0, 0])
        return z[1:], x + 1

    compiled, z, x = compile_whole(function), numbers(4, 4), torch.randn(3, 2)
    found, wanted = [look(z.clone()), x.clone()], [look(z.clone()), x.clone()]
    torch.testing.assert_close((compiled(*found), found), (function(*wanted), wanted))


def test_inputs_and_gradients_may_be_lazily_conjugated():
    def function(z, x):
        return z * z * x

    z, x, gradient = numbers(6, learns=True), numbers(6).conj().imag, numbers(6).conj()
    found, wanted = (each(z.conj(), x) for each in (compile_whole(function), function))
    torch.testing.assert_close(found, wanted)
    torch.testing.assert_close(*(torch.autograd.grad(y, z, gradient) for y in (found, wanted)))


def test_a_result_may_be_written_before_the_backward_pass():
    z = numbers(6, learns=True)
    compile_whole(lambda z: z * 2)(z).mul_(3).real.sum().backward()
    torch.testing.assert_close(z.grad, torch.full_like(z, 6))


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_infinities_nan_and_extreme_magnitudes(dtype):
    limits = torch.finfo(dtype)
    sizes = [
        0,
        limits.tiny * 4,
        limits.tiny**0.6,
        0.7,
        3,
        limits.max**0.6,
        limits.max / 4,
        math.inf,
    ]
    parts = [math.nan, math.log(limits.max) + 0.2, *sizes, *(-float(size) for size in sizes)]
    z = torch.tensor([complex(*each) for each in itertools.product(parts, parts)], dtype=dtype)

    def function(z, w):
        unary = [z.abs(), z.angle(), z.sgn(), z.exp(), z.log(), z.sqrt(), z.reciprocal()]
        unary += [z.sin(), z.cos(), z.sinh(), z.cosh(), z.rsqrt(), z.log2()]
        return *unary, z**-2, z + w, 1 - z, z * w, z / w, z / 2, z * w.real, w.mean(1)

    results = (each(z, z[:, None]) for each in (compile_whole(function), function))
    for both in zip(*results, strict=True):
        found, wanted = (torch.view_as_real(each.to(dtype)) for each in both)
        # A part may cancel, so its error is a share of the larger one.
        scale = wanted.nan_to_num(0, 0, 0).abs().amax(-1, keepdim=True)
        is_near = (found - wanted).abs() <= 16 * limits.eps * scale + limits.tiny
        assert (is_near | (found == wanted) | (found.isnan() & wanted.isnan())).all()


def test_a_mask_selects_complex_numbers():
    def function(z):
        chosen = (z * 2)[z.real > 0]
        return chosen[None].t() * 1j, chosen.abs().sum()

    check(function, numbers(5, 6, learns=True))


def test_a_branch_computes_with_complex_numbers():
    def function(x):
        return torch.cond(x.sum() > 0, lambda y: (y * 1j).exp().imag + 1, lambda y: y * 2, (x,))

    check(function, torch.rand(5))


def test_a_rotation_is_one_kernel():
    def function(x, turns):
        return torch.view_as_real(torch.view_as_complex(x.unflatten(-1, (-1, 2))) * turns).flatten(
            2
        )

    before = frit.stats().kernels_launched
    check(function, torch.randn(3, 5, 32), numbers(5, 16))
    assert frit.stats().kernels_launched - before == 1


@quietly
@pytest.mark.usefixtures("fallbacks_allowed")
def test_only_the_transforms_of_a_filter_run_in_pytorch():
    def function(x, gains):
        return torch.fft.irfft(torch.fft.rfft(x) * gains.conj() + 1j).sin()

    before = frit.stats().fallback_ops
    check(function, torch.randn(3, 16), numbers(9))
    assert frit.stats().fallback_ops - before == 2
    check(function, leaf(3, 16), numbers(9, learns=True))


@quietly
@pytest.mark.usefixtures("fallbacks_allowed")
@pytest.mark.parametrize(
    "function",
    [
        lambda z: torch.linalg.inv(z.mH * 2).tanh() * torch.tensor([1j, 2, 3]),
        lambda z: torch.linalg.svd(z * 2)[1] + (z * z).cumprod(0),
        lambda z: torch.linalg.pinv(z),
        lambda z: (z * 2).view(torch.float32) + 1,
        lambda z: (z * 2).as_strided((2, 2), (1, 2), 1) * 1j,
        lambda z: torch.cond(z.real.sum() > 0, lambda y: y * 1j, lambda y: y + 1, (z * 2,)),
    ],
)
def test_other_ops_run_in_pytorch(function):
    check(function, numbers(3, 3))
