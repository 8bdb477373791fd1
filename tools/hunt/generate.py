"""Writes a program line by line. Each line runs at once, and stays only if PyTorch accepts it."""

import dataclasses
import random
import warnings
from typing import Any

import torch
from torch import Tensor

from hunt.program import Program

#: They fall on both sides of the lengths of vectors and tiles.
SIZES = (1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 24, 33, 64, 100, 130)
MOST_ELEMENTS = 300_000
#: Larger values would make the functions of them too sensitive to compare.
LARGEST_VALUE = 1e3

# `a` is any tensor, and `b` and `c` are others that may suit it. `d` and `e` are axes of `a`, `n`
# is the size of `d`, `i` and `k` are a start and a length on it, and `at` indexes up to it.
VIEWS = (
    "{a}.transpose({d}, {e})",
    "{a}.movedim({d}, {e})",
    "{a}.narrow({d}, {i}, {k})",
    "{a}[{at}{i}::2]",
    "{a}.select({d}, {i})",
    "{a}.unsqueeze({d})",
    "{a}.flatten({d})",
    "{a}.unflatten({d}, ({k}, -1))",
    "{a}.unflatten({d}, (-1, 2))",
    "{a}.diagonal(0, {d}, {e})",
    "{a}.chunk(2, {d})[-1]",
    "{a}.unsqueeze(0).expand(3, *{a}.shape)",
    "{a}.detach()",
    "{a}.contiguous()",
)
VALUES = (
    "{a} + {b}",
    "{a} * {b}",
    "{a} - {b} * {c}",
    "{a} / ({b} * {b} + 1)",
    "torch.maximum({a}, {b})",
    "torch.where({b} > 0.37, {a}, {c})",
    "{a}.masked_fill({b} < -0.21, 0.5)",
    "{a} * ({b} > 0.13).long().cumsum(-1)",
    "{a}.tanh()",
    "{a}.sin()",
    "F.gelu({a})",
    "({a} - 0.11).relu()",
    "{a}.clone()",
    "{a}.double().to(real)",
    "{a}.sum({d})",
    "{a}.mean({d}, keepdim=True)",
    "{a} - {a}.amax({d}, keepdim=True)",
    "{a}.var({d}, correction=0, keepdim=True)",
    "{a}.logsumexp({d})",
    "{a}.softmax({d})",
    "F.layer_norm({a}, {a}.shape[-1:], eps=0.1)",
    "{a}.cumsum({d})",
    "{a}.sort(dim={d}, stable=True)[0]",
    "{a}.flip({d})",
    "{a}.roll({i}, {d})",
    "{a}.tril({i})",
    "{a}.repeat_interleave(2, {d})",
    "{a}.unfold({d}, {k}, 2).mean(-1)",
    "{a}.index_select({d}, torch.arange({k}) * 7 % {n})",
    "{a}.index_add({d}, torch.arange({n}) // 2, {b})",
    "torch.cat([{a}, {b}], {d})",
    "torch.stack([{a}, {b}], {d})",
    "F.pad({a}, (1, 2))",
    "{a} @ {b} / 4",
    "{a} @ {b}.mT / 4",
    "{a}.mT @ {b} / 4",
    "({a} @ {b}.mT / 4).softmax(-1) @ {c}",
    "F.scaled_dot_product_attention({a}, {b}, {c}, is_causal=True)",
    "F.avg_pool2d({a}, 3, 1, 1)",
    "F.max_pool1d({a}, 3, 2, 1)",
    "F.conv1d({a}, {b}[..., :3], padding=1) / 4",
    "F.conv2d({a}, {b}[..., :3, :3].reshape(-1, 1, 3, 3), padding=1, groups={a}.shape[-3])",
)
MUTATIONS = (
    "{a}.add_({b})",
    "{a}.mul_(0.5).sub_({b}, alpha=0.25)",
    "{a}.addcmul_({b}, {c}, value=0.5)",
    "{a}.copy_({b})",
    "{a}.copy_({a}.flip({d}))",
    "{a}.sub_({a}.mean({d}, keepdim=True))",
    "{a}.tanh_()",
    "{a}.masked_fill_({b} > 0.37, 0.25)",
    "{a}.index_add_({d}, torch.arange({n}) // 2, {b})",
    "{a}[{at}{i}] = 0.75",
    "{a}[{at}1:] = {a}[{at}:-1] * 0.5",
    "{a}[{at}{i}::2] += 1",
    "{a}[{at}torch.arange({k}) + {i}] *= 0.5",
)
LAYOUTS = (
    "",
    "",
    "",
    ".transpose(0, -1).contiguous().transpose(0, -1)",
    ".repeat_interleave(2, -1)[..., 1::2]",
)


class Writer:
    def __init__(self, seed: int) -> None:
        self._dice = random.Random(seed)
        self._program = self._with_arguments(seed)
        self._names: dict[str, Any] = self._program.set_up(torch.float32)
        self._tensors = list(self._program.arguments)

    def _with_arguments(self, seed: int) -> Program:
        dice = self._dice
        sizes = dice.choices(SIZES, k=3)
        shape = dice.choices(sizes, k=dice.choice((1, 2, 2, 3, 3)))
        learns = dice.random() < 0.5
        lines = []
        for index in range(dice.randint(1, 4)):
            own = [dice.choice((each, each, each, 1, *sizes[:1])) for each in shape]
            text = f"randn({', '.join(map(str, own))}){dice.choice(LAYOUTS)}"
            if index > 0 and dice.random() < 0.15:
                text = (
                    f"x{index - 1}.detach(){dice.choice(('', '[..., -2:]', '.transpose(0, -1)'))}"
                )
            elif learns and dice.random() < 0.6:
                text += ".requires_grad_()"
            lines.append(f"x{index} = {text}")
        arguments = tuple(line.split()[0] for line in lines)
        return Program(seed, tuple(lines), arguments, (), (), is_dynamic=dice.random() < 0.2)

    def write(self) -> Program:
        body: list[str] = []
        wanted = self._dice.randint(3, 20)
        while len(body) < wanted:
            (family,) = self._dice.choices((VIEWS, VALUES, MUTATIONS), (3, 6, 3))
            text = self._fill_in(self._dice.choice(family), mutates=family is MUTATIONS)
            line = text if family is MUTATIONS else f"v{len(body)} = {text}"
            if self._accepts(line, family is MUTATIONS):
                body.append(line)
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
        for field in "bc":
            other = dice.choice(self._tensors)
            storages = {self._names[each].untyped_storage().data_ptr() for each in (name, other)}
            # Eager's result is not defined where an op in place reads what it writes.
            fields[field] = f"{other}.clone()" if mutates and len(storages) == 1 else other
        return template.format(**fields)

    def _accepts(self, line: str, mutates: bool) -> bool:
        try:
            with warnings.catch_warnings(action="error"):
                exec(line, self._names)
        except (RuntimeError, IndexError, ValueError, UserWarning):
            return False
        if not mutates:
            value = self._names[name := line.split()[0]]
            if not 0 < value.numel() <= MOST_ELEMENTS or value.abs().max() > LARGEST_VALUE:
                return False
            self._tensors.append(name)
        return True


def generate(seed: int) -> Program:
    return Writer(seed).write()
