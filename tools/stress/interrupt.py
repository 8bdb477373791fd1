#!/usr/bin/env python3
"""Sends itself Ctrl-C in the midst of a long compile, and then lets the same function finish.

It fails if most of the kernels were still compiled after the signal.
"""

import os
import signal
import sys
import threading
import time

import torch

import frit

LENGTHS = 500


def function(x: torch.Tensor) -> list[torch.Tensor]:
    return [x[: length + 2].softmax(0) for length in range(LENGTHS)]


def main() -> int:
    os.environ["FRIT_CACHE_DIR"] = ""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts ignoring it.
    compiled = torch.compile(function, backend="frit", fullgraph=True)
    x = torch.randn(LENGTHS + 2)
    sent: list[tuple[float, int]] = []

    def interrupt() -> None:
        while (count := frit.stats().kernels_compiled) < 20:
            time.sleep(0.01)
        sent.append((time.monotonic(), count))
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    try:
        compiled(x)
        print("the compile was not interrupted")
        return 1
    except KeyboardInterrupt:
        seconds, late = time.monotonic() - sent[0][0], frit.stats().kernels_compiled - sent[0][1]
    start = time.monotonic()
    torch.testing.assert_close(compiled(x), function(x))
    total = frit.stats().kernels_compiled
    print(f"stopped {seconds:.2f} s and {late} kernels after Ctrl-C")
    print(f"the rest of {total} kernels then took {time.monotonic() - start:.1f} s")
    return 0 if late < total / 2 else 1


if __name__ == "__main__":
    sys.exit(main())
