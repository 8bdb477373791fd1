"""The functions that a program's lines may call, beside PyTorch's."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

Function = Callable[..., Tensor]


def names_for(seed: int, real: torch.dtype, computes_in_16_bits: bool) -> dict[str, Any]:
    """The values are the same for either dtype.

    Eager's own 16-bit scatters saturate, so a reference only rounds their operands and results.
    """
    generator = torch.Generator().manual_seed(seed)
    half = torch.float16 if seed % 2 else torch.bfloat16

    def randn(*shape: int, scale: float = 1) -> Tensor:
        return (torch.randn(shape, generator=generator) * scale).to(real)

    def parameter(shape: list[int], learns: bool) -> Tensor:
        return nn.Parameter(randn(*shape, scale=math.prod(shape[1:]) ** -0.5), learns)

    def spiked(x: Tensor, value: float, count: int) -> Tensor:
        places = torch.randint(x.numel(), (count,), generator=generator)
        return x.put_(places, torch.full((count,), value).to(real))

    def short(x: Tensor) -> Tensor:
        return x.to(half) if computes_in_16_bits else x.to(half).to(real)

    def widen(x: Tensor) -> Tensor:
        return x.to(half).to(real)

    def load(weight: Tensor, assign: bool) -> Tensor:
        module = nn.ParameterList([weight])
        module.load_state_dict({"0": weight.flip(-1) * -0.5}, assign=assign)
        loaded: Tensor = module[0]
        return loaded

    functions = (randn, parameter, spiked, short, widen, load, step, attend, causal, recur, chunked)
    control = (route, branch, loop)
    constants = {"torch": torch, "F": F, "real": real, "inf": math.inf, "nan": math.nan}
    return constants | {function.__name__: function for function in (*functions, *control)}


def step(weight: Tensor, **implementation: Any) -> None:
    weight.grad = weight * 3
    torch.optim.SGD([weight], lr=0.5, **implementation).step()
    weight.grad = None


def attend(queries: Tensor, keys: Tensor, values: Tensor, reach: int) -> Tensor:
    """Attention by hand, with capped scores and a sliding window."""
    positions = torch.arange(queries.size(-2))
    behind = positions[:, None] - positions
    scores = 5 * (queries @ keys.mT / 20).tanh() - behind / 64
    return scores.masked_fill((behind < 0) | (behind > reach), -math.inf).softmax(-1) @ values


def causal(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    positions = torch.arange(queries.size(-2))
    hidden = positions[:, None] < positions
    return (queries @ keys.mT).masked_fill(hidden, -math.inf).softmax(-1) @ values


def recur(inputs: Tensor, weight: Tensor) -> Tensor:
    states = [torch.zeros_like(inputs[:, 0])]
    for time in range(inputs.size(1)):
        states.append((states[-1] @ weight + inputs[:, time]).tanh())
    return torch.stack(states[1:], 1)


def chunked(rows: Tensor, weight: Tensor, count: int) -> Tensor:
    """A loss whose logits are never all in memory."""

    def loss(chunk: Tensor) -> Tensor:
        return F.cross_entropy(chunk @ weight.T, torch.arange(chunk.size(0)))

    losses = (checkpoint(loss, each, use_reentrant=False) for each in rows.chunk(count))
    return sum(losses, torch.zeros(()))


def route(rows: Tensor, weight: Tensor) -> Tensor:
    """An expert that takes some of the rows."""
    (chosen,) = torch.where(rows[:, 0] > 0.37)
    return rows.index_add(0, chosen, (rows[chosen] @ weight).tanh())


def branch(condition: Tensor, first: Function, second: Function, *operands: Tensor) -> Any:
    """Outside a trace `torch.cond` would compile, and so be no reference."""

    def dense(function: Function) -> Function:
        return lambda *operands: function(*operands).contiguous()

    copies = tuple(each.clone() for each in operands)
    if torch.compiler.is_compiling():
        return torch.cond(condition, dense(first), dense(second), copies)
    return dense(first if condition else second)(*copies)


def loop(count: Tensor, body: Function, x: Tensor) -> Tensor:
    state: Any = count, x.clone(memory_format=torch.contiguous_format)
    if torch.compiler.is_compiling():
        state = torch.while_loop(lambda n, _: n > 0, lambda n, x: (n - 1, body(x)), state)
    else:
        while state[0] > 0:
            state = state[0] - 1, body(state[1])
    last: Tensor = state[1]
    return last
