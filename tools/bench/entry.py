"""What PyTorch's backends, XLA and ONNX Runtime have in common as entries."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor


@dataclasses.dataclass(frozen=True)
class Bound:
    """A compiled workload that holds its arguments, so that no conversion is timed."""

    #: Returns once the work is done.
    run: Callable[[], object]
    #: Runs it, and gives the result followed by the arguments as they are afterwards.
    observe: Callable[[], list[Tensor]]


#: Takes copies of the arguments.
Entry = Callable[[Sequence[Tensor]], Bound]


def torch_entry(function: Callable[..., Any]) -> Entry:
    def bind(args: Sequence[Tensor]) -> Bound:
        copies = [each.clone() for each in args]
        return Bound(lambda: function(*copies), lambda: [function(*copies), *copies])

    return bind
