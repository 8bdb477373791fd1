"""Checks entries against eager PyTorch, and picks each one's fastest way to run a workload."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from bench import compare
from bench.entry import Bound, Entry, torch_entry
from gpu.side_by_side import distance


class WrongResultError(Exception):
    pass


def updated_arguments(function: Callable[..., Any], args: Sequence[Tensor]) -> list[int]:
    _, *after = torch_entry(function)(args).observe()
    return [index for index, before in enumerate(args) if not torch.equal(before, after[index])]


def check(name: str, entry: Entry, function: Callable[..., Any], args: tuple[Tensor, ...]) -> None:
    fresh = compare.varied(args)
    error = distance(entry(fresh).observe(), torch_entry(function)(fresh).observe())
    if not error < compare.tolerance_of(function):
        raise WrongResultError(f"{name} has a relative error of {error:.1e}")


def fastest(entries: Sequence[Entry], args: Sequence[Tensor]) -> Bound:
    candidates = [entry(args) for entry in entries]
    if len(candidates) == 1:
        return candidates[0]
    seconds = compare.time_in_turns([each.run for each in candidates], rounds=3)
    return candidates[seconds.index(min(seconds))]
