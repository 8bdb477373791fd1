"""`_grouped_mm`, whose offsets are data."""

import pytest
import torch

import frit
from support import check, check_call, compile_whole, leaf

pytestmark = pytest.mark.cpu_only

TOLERANCES = {"rtol": 1e-4, "atol": 1e-4}
ROWS = 200
ENDS = [[50, 100, 150, 200], [0, 0, 200, 200], [1, 2, 3, 200], [67, 134, 199, 200]]


def offsets(ends):
    return torch.tensor(ends, dtype=torch.int32)


def product(a, b, ends=None):
    return torch._grouped_mm(a, b, ends)


@pytest.mark.parametrize(
    "shapes",
    [((ROWS, 8), (4, 8, 24)), ((4, 8, 24), (24, ROWS)), ((8, ROWS), (ROWS, 24))],
    ids=["rows", "columns", "terms"],
)
def test_one_program_serves_all_offsets(shapes):
    compiled = compile_whole(product)
    for ends in ENDS:
        check_call(
            compiled, product, *(leaf(*each) for each in shapes), offsets(ends), **TOLERANCES
        )


def test_equal_groups_need_no_offsets():
    check(product, leaf(3, 8, 16), leaf(3, 16, 24), **TOLERANCES)


def test_rows_of_the_result_are_padded():
    matrices = torch.randn(4, 5, 8).mT.bfloat16()
    check(product, torch.randn(ROWS, 8).bfloat16(), matrices, offsets(ENDS[3]))


def test_a_group_sees_no_other_rows():
    a, b = torch.randn(ROWS, 8), torch.randn(ROWS, 16)
    a[[66, 199]], b[[134, 199]] = torch.nan, torch.inf
    check(product, a.T, b, offsets([67, 134, 134, 180]), **TOLERANCES)
    matrices = torch.randn(4, 8, 16).index_fill(0, torch.tensor([2]), torch.nan)
    check(lambda *args: product(*args)[:180], a, matrices, offsets([67, 134, 134, 180]))


def test_any_number_of_rows():
    compiled = compile_whole(product, dynamic=True)
    counts = []
    for rows in 200, 3, 1000:
        ends = offsets([1, 1, rows // 2, rows])
        check_call(compiled, product, leaf(rows, 8), leaf(4, 8, 24), ends, **TOLERANCES)
        counts.append(frit.stats().kernels_compiled)
    assert counts[0] == counts[-1]


def test_offsets_that_fall_are_an_error():
    with pytest.raises(frit.Error, match="must not fall"):
        compile_whole(product)(torch.randn(8, 8), torch.randn(3, 8, 8), offsets([5, 3, 8]))
