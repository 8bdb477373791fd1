"""`associative_scan` of a pointwise function."""

import pytest
import torch
from torch._higher_order_ops.associative_scan import associative_scan

from support import check, check_call, compile_whole, leaf


def recurrence(gates, inputs, shift):
    def combine(a, b):
        return a[0] * b[0], b[0] * a[1] + b[1], a[2] + b[2] + shift

    return associative_scan(combine, (gates, inputs, inputs * 2), 1, reverse=True)


@pytest.mark.parametrize("length", [1, 11])
def test_a_recurrence_and_its_gradients(length):
    check(recurrence, leaf(3, length), leaf(3, length), leaf())


def test_one_trace_serves_the_lengths_between_two_powers_of_two():
    def scan(x):
        return associative_scan(lambda a, b: torch.where(b > 0, b, a), x, 0)

    compiled = compile_whole(scan, dynamic=True)
    check_call(compiled, scan, torch.randn(11, 3))
    for length in 12, 15:
        x = torch.randn(length, 3)
        want = scan(x)
        with torch.compiler.set_stance("fail_on_recompile"):
            torch.testing.assert_close(compiled(x), want)
