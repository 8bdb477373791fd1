"""The `mode` and `options` arguments of torch.compile."""

import dataclasses
from collections.abc import Mapping

#: PyTorch's own modes are accepted, so that a program can change its backend and nothing else.
_MODES = ("default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


@dataclasses.dataclass(frozen=True)
class Options:
    #: Whether to compute once what depends only on parameters and buffers, until they change.
    freezing: bool = False
    #: Whether a GPU's programs replay as one graph each, and assert in place of waiting to raise.
    reduces_overhead: bool = False


def parse(mode: str | None, options: Mapping[str, object] | None) -> Options:
    if mode is not None and mode not in _MODES:
        raise ValueError(f"frit: unknown mode {mode!r}. The modes are: {', '.join(_MODES)}")
    names = ["freezing"]
    switches = {"reduces_overhead": mode in ("reduce-overhead", "max-autotune")}
    for name, value in (options or {}).items():
        if name not in names:
            raise ValueError(f"frit: unknown option {name!r}. The options are: {', '.join(names)}")
        if not isinstance(value, bool):
            raise TypeError(f"frit: the option {name!r} must be True or False, not {value!r}")
        switches[name] = value
    return Options(**switches)
