"""Remembers the floats that a graph needs as constants.

With symbolic sizes a float such as a dropout's probability is symbolic too. AOTAutograd finds only
at the end of a trace that it cannot stay so, and has Dynamo start again. No entry comes of that
trace, so each process would repeat it.
"""

import contextlib
from collections.abc import Iterator, Sequence

from frit.torch.cache import files, private


@contextlib.contextmanager
def remembering(description: Sequence[str]) -> Iterator[None]:
    """Around the trace of the graph that is described. Starts again at once if another did."""
    if all(symbol.is_integer for symbol in private.ranges_of_sizes()):
        yield
        return
    key = files.key_of(["floats", *description, str(private.ranges_of_sizes())])
    before = private.constant_floats()
    with contextlib.suppress(OSError):
        names = {name for each in files.keep_sound(key) for name in each.decode().split()[1:]}
        if names - before:
            private.restart_with_constants(names)
    try:
        yield
    except private.FloatRestart:
        with contextlib.suppress(OSError):
            names = private.constant_floats() - before
            private.write_entry(key, " ".join([key, *sorted(names)]).encode())
        raise
