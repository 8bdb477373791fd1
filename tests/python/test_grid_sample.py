"""The gradients of `grid_sample`, and its result in 3-D."""

import pytest
import torch
from torch.nn import functional

from support import check, check_call, compile_whole, leaf

PADDINGS = ["zeros", "border", "reflection"]
TOLERANCES = {"rtol": 1e-4, "atol": 1e-4}


def sampler(mode, padding):
    return lambda x, grid: [
        functional.grid_sample(x, grid, mode, padding, each) for each in (False, True)
    ]


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_an_image(mode, padding):
    check(sampler(mode, padding), leaf(2, 5, 6, 7), leaf(2, 4, 9, 2), **TOLERANCES)


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_a_volume(mode, padding):
    check(sampler(mode, padding), leaf(2, 3, 4, 6, 5), leaf(2, 3, 4, 5, 3), **TOLERANCES)


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("size", [(4, 5), (1, 2)])
def test_points_on_pixels_and_borders(size, padding):
    steps = torch.arange(-13, 14) / 4
    grid = torch.cartesian_prod(steps, steps).reshape(1, 27, 27, 2).requires_grad_()
    check(sampler("bilinear", padding), leaf(1, 2, *size), grid, **TOLERANCES)


def test_an_infinite_gradient_outside_reaches_no_pixel():
    def warp(x, grid, gains):
        return functional.grid_sample(x, grid, align_corners=False) * gains

    grid = torch.tensor([[[[0.1, 0.2], [3.0, 0.0], [0.0, -1e30]]]])
    check(warp, leaf(1, 2, 4, 4), grid, torch.tensor([1.0, torch.inf, torch.nan]))


@pytest.mark.cpu_only
@pytest.mark.parametrize("rank", [2, 3])
def test_points_that_are_not_finite(rank):
    grid = torch.rand(4, rank) - 0.5
    grid[:3, 1] = torch.tensor([torch.nan, torch.inf, -torch.inf])
    grid = grid.reshape(*[1] * rank, 4, rank).requires_grad_()
    check(sampler("bilinear", "zeros"), leaf(1, 2, *[4] * rank), grid, **TOLERANCES)


def test_any_size_and_only_the_grid():
    warp = sampler("bilinear", "border")
    compiled = compile_whole(warp, dynamic=True)
    for x, grid in ((2, 3, 6, 7), (2, 4, 5, 2)), ((3, 17, 9, 4), (3, 8, 6, 2)):
        check_call(compiled, warp, leaf(*x), leaf(*grid), **TOLERANCES)
    check(warp, torch.randn(2, 3, 6, 7), leaf(2, 4, 5, 2), **TOLERANCES)
    check(warp, leaf(2, 3, 6, 7), leaf(2, 0, 5, 2))
