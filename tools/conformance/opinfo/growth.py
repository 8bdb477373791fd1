"""Grows an OpInfo's sample to a realistic size.

Its sizes are multiplied by one factor, so those that were equal stay equal. Values and indices are
drawn again:

    gather([10, 5], 0, int64[5, 5] below 10)  ->  gather([960, 480], 0, int64[480, 480] below 960)
"""

import functools
import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.testing._internal.opinfo.core import SampleInput

from conformance.opinfo.jobs import SEED, Job, spread, tensors_in

#: Growth ends once eager takes this long, which is some thirty times the cost of a compiled call,
ENOUGH_SECONDS = 5e-4
#: or before an operand or a result would have more elements than this.
MOST_ELEMENTS = 1 << 22

FACTORS = sorted(base << shift for base in (2, 3) for shift in range(21))


@functools.cache
def _uniform_pool() -> Tensor:
    return torch.rand(2 * MOST_ELEMENTS, generator=torch.Generator().manual_seed(SEED))


def uniform(*shape: int) -> Tensor:
    """A read-only part of one pool of numbers in [0, 1), since drawing them takes long."""
    start = int(torch.randint(MOST_ELEMENTS, []))
    return _uniform_pool()[start : start + torch.Size(shape).numel()].view(shape)


def operands_of(sample: Any) -> list[Tensor]:
    return tensors_in((sample.input, sample.args, sample.kwargs))


@dataclass(frozen=True)
class Growth:
    sample: Any
    sizes: frozenset[int]  # Those that grow.
    grows_lists: bool  # Whether numbers in lists are sizes too, as in a shape.
    factor: int = FACTORS[0]

    def size(self, size: int) -> int:
        return size * self.factor if size in self.sizes else size

    def elements(self, x: Tensor) -> int:
        return torch.Size(map(self.size, x.shape)).numel()

    def grown(self) -> Any:
        operand, args = self.value(self.sample.input), tuple(map(self.value, self.sample.args))
        return SampleInput(
            operand,
            args=args,
            kwargs={name: self.value(each) for name, each in self.sample.kwargs.items()},
            output_process_fn_grad=self.sample.output_process_fn_grad,
        )

    def value(self, value: Any, is_in_list: bool = False) -> Any:
        if isinstance(value, Tensor) and value.ndim and value.numel():
            return self.tensor(value.detach()).to(value.dtype).requires_grad_(value.requires_grad)
        if isinstance(value, (list, tuple)):
            return type(value)(self.value(each, is_in_list=True) for each in value)
        return self.size(value) if type(value) is int and is_in_list and self.grows_lists else value

    def tensor(self, x: Tensor) -> Tensor:
        draws = uniform(*map(self.size, x.shape))
        if x.dtype == torch.bool:
            return draws < 0.5
        values = x[x.isfinite()]
        low, high = values.min().item(), values.max().item()
        if not x.is_floating_point():  # Indices, presumably of the shortest axis that holds them.
            bound = min((size for size in self.sizes if size > high), default=int(high) + 1)
            return draws * self.size(bound)
        if values.equal(values.sign()):  # Labels, such as the targets of a hinge loss.
            return torch.where(draws < 0.5, low, high)
        return draws * (high - low) + low


def _ways_to_grow(sample: Any) -> Iterator[Growth]:
    """An op may need one size to stay, as `cross` does its 3."""
    sizes = frozenset(size for x in operands_of(sample) for size in x.shape if size > 1)
    for kept, grows_lists in itertools.product([1, *sorted(sizes)], (False, True)):
        if sizes - {kept}:
            yield Growth(sample, sizes - {kept}, grows_lists)


def _attempt(job: Job, sample: Any) -> tuple[float, int]:
    """Eager's seconds, and the elements of the largest operand or result."""
    seconds = []
    for _ in range(2):
        start = time.process_time()
        results = tensors_in(job.op.get_op()(sample.input, *sample.args, **sample.kwargs))
        seconds.append(time.process_time() - start)
        elements = max(x.numel() for x in results + operands_of(sample))
        del results  # The second call then finds memory that has been touched.
    return min(seconds), elements


def _grow(job: Job, growth: Growth) -> Any:
    for factor in FACTORS:
        larger = replace(growth, factor=factor)
        elements = max(map(larger.elements, operands_of(growth.sample)))
        if elements > MOST_ELEMENTS:
            break
        sample = larger.grown()
        seconds, elements = _attempt(job, sample)
        if elements > MOST_ELEMENTS:
            break
        largest = sample
        if seconds > ENOUGH_SECONDS and factor > FACTORS[0]:
            break
    return largest


def _first_that_grows(job: Job, samples: list[Any]) -> Any:
    for growth in itertools.chain.from_iterable(map(_ways_to_grow, samples)):
        try:
            return _grow(job, growth)
        except Exception:  # Eager refuses it, in any of many ways.
            continue
    return None


def _long_axes(sample: Any) -> int:
    """How many the first tensor has, up to two, if no tensor is empty."""
    operands = operands_of(sample)
    if not operands or not all(x.layout == torch.strided and x.numel() for x in operands):
        return 0
    return min(2, sum(size > 1 for size in operands[0].shape))


def grown_samples(job: Job, count: int) -> list[Any]:
    """A spread of the samples with the most axes. One that cannot grow gives way to the next."""
    every = job.samples(None, first=False)
    most = max([1, *map(_long_axes, every)])
    samples = [sample for sample in every if _long_axes(sample) == most]
    orders = (samples[at:] + samples[:at] for at in spread(len(samples), count))
    return [sample for order in orders if (sample := _first_that_grows(job, order)) is not None]
