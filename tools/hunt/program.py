"""A program as lines of Python, and all that a caller can observe of a run of it."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

Function = Callable[..., Sequence[Tensor]]


@dataclasses.dataclass(frozen=True)
class Program:
    seed: int
    #: These lines make the arguments, some of which are views of others.
    setup: tuple[str, ...]
    arguments: tuple[str, ...]
    body: tuple[str, ...] = ()
    results: tuple[str, ...] = ()
    is_dynamic: bool = False
    is_frozen: bool = False

    def definition(self) -> str:
        lines = [*self.body, f"return [{', '.join(self.results)}]"]
        return "\n    ".join([f"def program({', '.join(self.arguments)}):", *lines])

    def __str__(self) -> str:
        options = f"# dynamic={self.is_dynamic}, freezing={self.is_frozen}"
        return "\n".join([*self.setup, self.definition(), options])

    def set_up(self, real: torch.dtype) -> dict[str, Any]:
        """The values are the same for either dtype."""
        generator = torch.Generator().manual_seed(self.seed)

        def randn(*shape: int) -> Tensor:
            return torch.randn(shape, generator=generator).to(real)

        def parameter(shape: list[int], learns: bool) -> Tensor:
            return torch.nn.Parameter(randn(*shape) / math.prod(shape[1:]) ** 0.5, learns)

        names: dict[str, Any] = {
            "torch": torch,
            "F": torch.nn.functional,
            "real": real,
            "randn": randn,
            "parameter": parameter,
            "attend": _attend,
        }
        exec("\n".join(self.setup), names)
        return names

    def observe(
        self, real: torch.dtype, prepare: Callable[[Function], Function] = lambda each: each
    ) -> dict[str, Tensor]:
        """Calls it twice, since the second call finds what the first has changed or kept."""
        names = self.set_up(real)
        exec(self.definition(), names)
        function = prepare(names["program"])
        arguments = {name: names[name] for name in self.arguments}
        seen: dict[str, Tensor] = {}
        for call in ("first", "second"):
            results = dict(zip(self.results, function(*arguments.values()), strict=True))
            tensors = arguments | {f"result {name}": each for name, each in results.items()}
            tensors |= _gradients(arguments, list(results.values()))
            seen |= {
                f"{name}, {call} call": each.detach().clone() for name, each in tensors.items()
            }
            seen[f"aliasing, {call} call"] = _aliasing([*arguments.values(), *results.values()])
        return seen


def _attend(queries: Tensor, keys: Tensor, values: Tensor, reach: int) -> Tensor:
    """Attention by hand, with capped scores and a sliding window."""
    positions = torch.arange(queries.size(-2))
    behind = positions[:, None] - positions
    scores = 5 * (queries @ keys.mT / 20).tanh() - behind / 64
    return scores.masked_fill((behind < 0) | (behind > reach), -math.inf).softmax(-1) @ values


def _gradients(arguments: dict[str, Tensor], results: list[Tensor]) -> dict[str, Tensor]:
    leaves = {name: each for name, each in arguments.items() if each.requires_grad and each.is_leaf}
    results = [each for each in results if each.requires_grad]
    if not results:
        return {}
    weights = [torch.arange(each.numel()).cos().view(each.shape).to(each.dtype) for each in results]
    found = torch.autograd.grad(results, list(leaves.values()), weights, materialize_grads=True)
    return {f"gradient of {name}": each for name, each in zip(leaves, found, strict=True)}


def _aliasing(tensors: list[Tensor]) -> Tensor:
    """For each, the first with the same storage."""
    storages = [each.untyped_storage().data_ptr() for each in tensors]
    return torch.tensor([storages.index(each) for each in storages])
