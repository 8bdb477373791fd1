"""Writes a program line by line. Each line runs at once, and stays only if PyTorch accepts it."""

import dataclasses
import math
import random
import re
import warnings
from typing import Any

import torch
from torch import Tensor

from hunt.program import Program
from hunt.templates import LAYERS, LAYOUTS, MUTATIONS, VALUES, VIEWS

#: They fall on both sides of the lengths of vectors and tiles.
SIZES = (1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 24, 33, 64, 100, 130)
CHANNELS = (1, 3, 8, 16, 20, 48, 48, 64, 72)
#: The sizes to draw each axis from, for images and for sequences long enough to stream.
MODEL_INPUTS = (
    ((1, 1, 2, 3), CHANNELS, (5, 12, 14, 23), (7, 12, 16, 24)),
    ((1, 2), (1, 2), (50, 129, 257, 700, 1100), (8, 24, 32, 64)),
)
MOST_ELEMENTS = 300_000
#: Larger values would make the functions of them too sensitive to compare.
LARGEST_VALUE = 1e3


class Writer:
    def __init__(self, seed: int) -> None:
        self._dice = random.Random(seed)
        self._learns = self._dice.random() < 0.5
        self._is_model = self._dice.random() < 0.3
        self._program = self._with_arguments(seed)
        self._names: dict[str, Any] = self._program.set_up(torch.float32)
        self._tensors = list(self._program.arguments)

    def _with_arguments(self, seed: int) -> Program:
        dice = self._dice
        sizes = dice.choices(SIZES, k=3)
        shape = dice.choices(sizes, k=dice.choice((1, 2, 2, 3, 3)))
        if self._is_model:
            shape = [dice.choice(each) for each in dice.choice(MODEL_INPUTS)]
            sizes = [1]
        lines = []
        for index in range(dice.randint(1, 4)):
            own = [dice.choice((each, each, each, 1, *sizes[:1])) for each in shape]
            text = f"randn({', '.join(map(str, own))}){dice.choice(LAYOUTS)}"
            if index > 0 and dice.random() < 0.15:
                text = (
                    f"x{index - 1}.detach(){dice.choice(('', '[..., -2:]', '.transpose(0, -1)'))}"
                )
            elif self._learns and dice.random() < 0.6:
                text += ".requires_grad_()"
            lines.append(f"x{index} = {text}")
        arguments = tuple(line.split()[0] for line in lines)
        return Program(
            seed,
            tuple(lines),
            arguments,
            is_dynamic=dice.random() < 0.2,
            is_frozen=not self._learns and dice.random() < 0.5,
        )

    def write(self) -> Program:
        body: list[str] = []
        wanted = self._dice.randint(3, 8 if self._is_model else 20)
        weights = (3, 6, 3, 12 if self._is_model else 1)
        while len(body) < wanted:
            (family,) = self._dice.choices((VIEWS, VALUES, MUTATIONS, LAYERS), weights)
            text = self._fill_in(self._dice.choice(family), mutates=family is MUTATIONS)
            line = text if family is MUTATIONS else f"v{len(body)} = {text}"
            body.extend(self._tried(line, family is MUTATIONS))
        last = self._tensors[-1]
        results = dict.fromkeys([last, *self._dice.choices(self._tensors, k=3)])
        return dataclasses.replace(self._program, body=tuple(body), results=tuple(results))

    def _fill_in(self, template: str, *, mutates: bool) -> str:
        dice = self._dice
        name = dice.choice(self._tensors[-3:] if dice.random() < 0.6 else self._tensors)
        tensor: Tensor = self._names[name]
        axis, other_axis = (dice.randrange(max(tensor.dim(), 1)) for _ in range(2))
        size = max(tensor.size(axis), 1) if tensor.dim() else 1
        start = dice.randrange(size)
        fields = {"a": name, "d": axis, "e": other_axis, "n": size, "i": start, "at": ":, " * axis}
        fields["k"] = dice.randint(1, size - start)
        fields |= {"m": dice.choice(CHANNELS), "s": dice.randint(1, 2)}
        for field in "bc":
            other = dice.choice(self._tensors)
            storages = {self._names[each].untyped_storage().data_ptr() for each in (name, other)}
            # Eager's result is not defined where an op in place reads what it writes.
            fields[field] = f"{other}.clone()" if mutates and len(storages) == 1 else other
        return template.format(**fields)

    def _tried(self, line: str, mutates: bool) -> list[str]:
        """The line with names for its parameters, or nothing if it is no good."""
        setup = list(self._program.setup)

        def new_parameter(call: re.Match[str]) -> str:
            shape = eval(f"[{call[1]}]", self._names)
            if not 0 < math.prod(shape) <= MOST_ELEMENTS:
                raise ValueError(shape)
            setup.append(f"w{len(setup)} = parameter({shape}, learns={self._learns})")
            exec(setup[-1], self._names)
            return setup[-1].split()[0]

        try:
            with warnings.catch_warnings(action="error"):
                line = re.sub(r"\bw\(((?:[^()]|\([^()]*\))*)\)", new_parameter, line)
                exec(line, self._names)
        except (RuntimeError, IndexError, ValueError, UserWarning):
            return []
        if not mutates:
            value = self._names[name := line.split()[0]].detach()
            if not 0 < value.numel() <= MOST_ELEMENTS or not value.abs().max() <= LARGEST_VALUE:
                return []
            self._tensors.append(name)
        arguments = tuple(each.split()[0] for each in setup)
        self._program = dataclasses.replace(self._program, setup=tuple(setup), arguments=arguments)
        return [line]


def generate(seed: int) -> Program:
    return Writer(seed).write()
