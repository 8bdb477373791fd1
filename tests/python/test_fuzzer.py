"""Random programs with views, mutation and gradients, and whether their judge notices faults."""

import pytest
import torch

from fuzz.programs.generate import generate
from fuzz.programs.judge import UnfitError, fault_of
from fuzz.programs.program import CLOSE_GATE, Program
from fuzz.programs.shrink import shrink

pytestmark = pytest.mark.usefixtures("fallbacks_allowed")


def faults(seeds, backend):
    for program in map(generate, seeds):
        try:
            yield program, fault_of(program, backend)
        except UnfitError:
            continue


def program_of(setup, body, **more):
    arguments = tuple(line.split()[0] for line in setup)
    return Program(0, tuple(setup), arguments, tuple(body), **({"results": ("v0",)} | more))


def computing(function):
    """A backend that runs `function` in place of any graph."""
    return lambda _module, _inputs: lambda *inputs: (function(*inputs),)


@pytest.mark.filterwarnings("ignore::frit.FallbackWarning")
@pytest.mark.parametrize("first", [0, 20])
def test_random_programs_agree_with_eager(first):
    judged = list(faults(range(first, first + 20), "frit"))
    assert len(judged) >= 15
    assert [f"{program}\n{fault}" for program, fault in judged if fault] == []


def test_a_backend_that_drops_mutations_is_caught_and_the_program_shrunk():
    def careless(module, _inputs):
        for node in module.graph.find_nodes(op="call_method", target="sub_"):
            node.target = "sub"
        module.recompile()
        return module

    program = next(program for program, fault in faults(range(100), careless) if fault)
    least = shrink(program, careless)
    assert len(least.body) < len(program.body)
    assert len(least.body) <= 4
    assert ".sub_(" in least.definition()


def test_an_outlier_excuses_errors_only_in_the_elements_that_it_is_a_term_of():
    program = program_of(["x0 = spiked(randn(8, 300), 1e6, 1)"], ["v0 = x0.sum(1)"])
    assert fault_of(program, computing(lambda x: x.flip(1).cumsum(1)[:, -1])) is None
    assert "7 of 8 elements" in fault_of(program, computing(lambda x: x.sum(1) + 0.01))


@pytest.mark.parametrize("spike", ["nan", "inf"])
def test_what_is_not_finite_must_stay_so(spike):
    program = program_of([f"x0 = spiked(randn(9), {spike}, 1)"], ["v0 = x0 * 2"])
    assert "1 of 9 elements" in fault_of(program, computing(lambda x: (x * 2).nan_to_num()))


def test_a_16_bit_sum_must_round_once():
    def saturating(x):
        total = torch.zeros((), dtype=torch.bfloat16)
        for term in x.bfloat16():
            total += term
        return total.float()

    program = program_of(["x0 = randn(900).abs()"], ["v0 = widen(short(x0).sum())"])
    assert fault_of(program, "eager") is None
    assert "1 of 1 elements" in fault_of(program, computing(saturating))


def test_a_bad_value_must_raise_before_it_is_stored():
    def clamping(module, _inputs):
        (node,) = module.graph.find_nodes(op="call_method", target="floor_divide")
        node.target = "mul"
        module.recompile()
        return module

    def storing_first(module, _inputs):
        def run(*inputs):
            if not all(each.all() for each in inputs):
                max(inputs, key=torch.numel).add_(1)
            return module(*inputs)

        return run

    setup = ["x0 = randn(4)", "gate = torch.ones(1)"]
    body = ["e0 = x0.long().floor_divide(gate.long())"]
    program = program_of(setup, body, results=(), changes=(CLOSE_GATE,))
    assert fault_of(program, "eager") is None
    assert "only eager raises" in fault_of(program, clamping)
    assert "x0, second call" in fault_of(program, storing_first)


@pytest.mark.cpu_only
def test_a_peak_of_memory_far_above_eagers_is_a_fault():
    program = program_of(["x0 = randn(1000)"], ["v0 = x0 * 2"], is_large=True)
    assert fault_of(program, "eager") is None
    assert "MB" in fault_of(program, computing(lambda x: x.repeat(20_000)[:1000] * 2))


def test_a_seed_gives_the_same_program_whatever_else_was_drawn():
    first = generate(7)
    torch.rand(3)
    assert generate(7) == first != generate(8)
