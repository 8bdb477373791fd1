"""Writes a program line by line. Each line runs at once, and stays only if PyTorch accepts it."""

import contextlib
import dataclasses
import math
import random
import re
import warnings

import torch
from torch import Tensor

from fuzz.programs import templates
from fuzz.programs.program import CLOSE_GATE, Program, Run
from fuzz.programs.themes import CHANNELS, SIZES, THEMES, VARYING, Theme, theme_of

REFUSALS = (RuntimeError, IndexError, TypeError, ValueError, UserWarning)
SHORT_SIZES = (6, 9, 13, 18)


class Writer:
    def __init__(self, seed: int, theme: Theme, dice: random.Random) -> None:
        self._dice = dice
        self._theme = theme
        self._learns = dice.random() < theme.learns
        is_dynamic = dice.random() < theme.is_dynamic
        first, second = self._arguments(is_dynamic)
        self._tensors = [line.split()[0] for line in first]
        # It is float32 in every run, so that no noise opens or closes it.
        gate = ["gate = torch.ones(1)"] if templates.GATED in theme.families else []
        self._program = Program(
            seed,
            setup=(*first, *gate),
            arguments=tuple(line.split()[0] for line in (*first, *gate)),
            changes=tuple(second) if second != first else (),
            is_dynamic=is_dynamic,
            is_frozen=not self._learns and dice.random() < theme.is_frozen,
            is_large=theme.is_large,
        )
        #: A line must suit the sizes of both calls.
        self._scopes = [Run(self._program, torch.float32).names]
        if self._program.changes:
            resized = Run(self._program, torch.float32)
            resized.change()
            self._scopes.append(resized.names)

    def _shapes(self, is_dynamic: bool) -> list[tuple[int, int]]:
        """The size of each axis in each call."""
        dice, theme = self._dice, self._theme
        if not theme.shapes:
            sizes = dice.choices(dice.choices(SIZES, k=3), k=dice.choice((1, 2, 2, 3, 3)))
            return [(size, size) for size in sizes]
        shrinks = not theme.is_large and dice.random() < 0.3
        pairs = []
        for choices in dice.choice(theme.shapes):
            size = dice.choice(choices or theme.far_sizes)
            other = dice.choice(SHORT_SIZES) if choices == VARYING and is_dynamic else size
            pairs.append((size, other) if shrinks else (other, size))
        return pairs

    def _arguments(self, is_dynamic: bool) -> tuple[list[str], list[str]]:
        """The lines that make them for each call."""
        dice, theme = self._dice, self._theme
        shape = self._shapes(is_dynamic)
        calls: tuple[list[str], list[str]] = ([], [])
        for index in range(1 if theme.is_large else dice.randint(1, 2 if theme.shapes else 4)):
            others = [(1, 1)] if theme.shapes else [(1, 1), dice.choice(shape)]
            own = [dice.choice(others) if index and dice.random() < 0.3 else x for x in shape]
            text = "randn({0})"
            if theme.is_complex and dice.random() < theme.is_complex:
                text = f"torch.complex({text}, {text}){dice.choice(('', '', '', '.conj()'))}"
            if theme.spikes and (index == 0 or dice.random() < 0.3):
                text = f"spiked({text}, {dice.choice(theme.spikes)}, {dice.choice((1, 1, 3, 9))})"
            text += "" if theme.is_large else dice.choice(templates.LAYOUTS)
            if index > 0 and dice.random() < 0.15:
                view = dice.choice(("", "[..., -2:]", ".transpose(0, -1)"))
                text = f"x{index - 1}{'.detach()' if self._learns else '[...]'}{view}"
            elif self._learns and (theme.is_large or dice.random() < 0.6):
                # Once a leaf that is a view is written, eager loses the gradients of its views.
                text += ".detach().requires_grad_()"
            for lines, sizes in zip(calls, zip(*own, strict=True), strict=True):
                lines.append(f"x{index} = {text.format(', '.join(map(str, sizes)))}")
        return calls

    def write(self) -> Program:
        dice, families = self._dice, self._theme.families
        body: list[str] = []
        wanted = dice.randint(*self._theme.lines)
        for _ in range(10 * wanted):
            (family,) = dice.choices(list(families), list(families.values()))
            line = self._fill_in(dice.choice(family), family)
            if family is not templates.MUTATIONS:
                line = f"{'e' if family is templates.GATED else 'v'}{len(body)} = {line}"
            with contextlib.suppress(*REFUSALS), warnings.catch_warnings(action="error"):
                body.append(self._tried(line, family is templates.MUTATIONS))
            if len(body) == wanted:
                break
        results = dict.fromkeys([self._tensors[-1], *dice.choices(self._tensors, k=3)])
        program = dataclasses.replace(self._program, body=tuple(body), results=tuple(results))
        return dataclasses.replace(program, changes=(*program.changes, *self._changes(program)))

    def _changes(self, program: Program) -> list[str]:
        dice = self._dice
        changes = [CLOSE_GATE] if program.gated and dice.random() < 0.8 else []
        chance = 0 if program.is_large else 0.5 if program.is_frozen else 0.1
        for name in program.arguments:
            if name != "gate" and dice.random() < chance:
                more = templates.PARAMETER_CHANGES if name.startswith("w") else ()
                changes.append(dice.choice((*templates.CHANGES, *more)).format(a=name))
        return changes

    def _fill_in(self, template: str, family: tuple[str, ...]) -> str:
        dice, names = self._dice, self._scopes[0]
        # A gated value that was overwritten would not have to raise.
        tensors = [name for name in self._tensors if not name.startswith("e")]
        name = dice.choice(tensors[-3:] if dice.random() < 0.6 else tensors)
        tensor: Tensor = names[name]
        axis, other_axis = (dice.randrange(max(tensor.dim(), 1)) for _ in range(2))
        size = max(tensor.size(axis), 1) if tensor.dim() else 1
        start = dice.randrange(size)
        fields = {"a": name, "d": axis, "e": other_axis, "i": start, "at": ":, " * axis}
        fields["n"] = f"{name}.size({axis})" if self._program.is_dynamic else size
        fields["k"] = dice.randint(1, size - start)
        fields |= {"m": dice.choice(CHANNELS), "s": dice.randint(1, 2)}
        mutates = family is templates.MUTATIONS or "_(" in template
        for field in "bc":
            other = dice.choice(tensors if "_foreach" in template else self._tensors)
            storages = {names[each].untyped_storage().data_ptr() for each in (name, other)}
            # Eager's result is not defined where an op in place reads what it writes.
            fields[field] = f"{other}.clone()" if mutates and len(storages) == 1 else other
        return template.format(**fields)

    def _tried(self, line: str, mutates: bool) -> str:
        """The line with names for its parameters. It raises if the line is no good."""
        setup = list(self._program.setup)

        def new_parameter(call: re.Match[str]) -> str:
            shape, *others = (eval(f"[{call[1]}]", names) for names in self._scopes)
            if not 0 < math.prod(shape) <= self._theme.most_elements or others not in ([], [shape]):
                raise ValueError(shape)
            setup.append(f"w{len(setup)} = parameter({shape}, learns={self._learns})")
            for names in self._scopes:
                exec(setup[-1], names)
            return setup[-1].split()[0]

        line = re.sub(r"\bw\(((?:[^()]|\([^()]*\))*)\)", new_parameter, line)
        for names in self._scopes:
            exec(line, names)
            if not mutates and not self._is_telling(names[line.split()[0]].detach()):
                raise ValueError(line)
        if not mutates:
            self._tensors.append(line.split()[0])
        arguments = tuple(each.split()[0] for each in setup)
        self._program = dataclasses.replace(self._program, setup=tuple(setup), arguments=arguments)
        return line

    def _is_telling(self, value: Tensor) -> bool:
        if not 0 < value.numel() <= self._theme.most_elements:
            return False
        return bool(
            value.abs().max() <= self._theme.largest_value
            if math.isfinite(self._theme.largest_value)
            else value.isfinite().any()
        )


def _runs(program: Program) -> bool:
    """Lines that each suit may not suit together: one overwrites what another's gradient needs."""
    try:
        run = Run(program, torch.float32)
        run.call()
        run.change()
    except REFUSALS:
        return False
    return True


def generate(seed: int) -> Program:
    dice = random.Random(seed)
    while not _runs(program := Writer(seed, THEMES[theme_of(seed)], dice).write()):
        pass
    return program
