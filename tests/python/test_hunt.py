"""Random programs with views, mutation and gradients."""

import pytest
import torch

from hunt.generate import generate
from hunt.judge import UnfitError, fault_of, shrink


def faults(seeds, backend):
    for program in map(generate, seeds):
        try:
            yield program, fault_of(program, backend)
        except UnfitError:
            continue


@pytest.mark.parametrize("first", [0, 20])
def test_random_programs_agree_with_eager(first):
    judged = list(faults(range(first, first + 20), "frit"))
    assert len(judged) >= 15
    assert [f"{program}\n{fault}" for program, fault in judged if fault] == []


def test_a_backend_that_drops_mutations_is_caught_and_the_program_shrunk():
    def careless(module, _inputs):
        for node in module.graph.find_nodes(op="call_method", target="add_"):
            node.target = "add"
        module.recompile()
        return module

    program = next(program for program, fault in faults(range(100), careless) if fault)
    least = shrink(program, careless)
    assert len(least.body) < len(program.body)
    assert len(least.body) <= 4
    assert ".add_(" in least.definition()


def test_a_seed_gives_the_same_program_whatever_else_was_drawn():
    first = generate(7)
    torch.rand(3)
    assert generate(7) == first != generate(8)
