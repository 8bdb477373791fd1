"""A child process that is read line by line, and that cannot outlast a deadline."""

import contextlib
import os
import select
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

OUT_OF_TIME = "the time budget ran out"


class Process:
    def __init__(
        self, command: Sequence[str | Path], folder: Path, environment: Mapping[str, str]
    ) -> None:
        self.command = [str(each) for each in command]
        self.output: list[str] = []
        #: Why it was killed, if it was.
        self.stopped_because = ""
        self._pending = b""
        self._logged = 0
        self._is_killed = False
        self._child = subprocess.Popen(
            self.command,
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            # So that the compilers that it starts can be killed with it.
            start_new_session=True,
        )

    def lines(self, deadline: float, patience: float = float("inf")) -> Iterator[str]:
        """Its output until it ends, is silent for `patience` seconds, or meets the deadline."""
        heard = time.time()
        while True:
            while b"\n" in self._pending:
                line, _, self._pending = self._pending.partition(b"\n")
                yield self._record(line)
            if time.time() >= min(deadline, heard + patience):
                late = time.time() >= deadline
                self.stopped_because = OUT_OF_TIME if late else f"it hung for {patience:.0f} s"
                break
            has_ended = self._child.poll() is not None
            if chunk := self._read(0 if has_ended else 0.1):
                self._pending += chunk
                heard = time.time()
            elif has_ended:
                break
        self.kill()
        if self._pending:
            line, self._pending = self._pending, b""
            yield self._record(line)

    def finish(self, deadline: float) -> str:
        """Waits for the end, and returns the failure."""
        for _ in self.lines(deadline):
            pass
        return self.failure()

    def failure(self) -> str:
        """Empty if it ended well."""
        code = self._child.returncode
        if self.stopped_because or not code:
            return self.stopped_because
        return f"it died ({signal.strsignal(-code)})" if code < 0 else f"exit code {code}"

    def proceed(self) -> None:
        """Sends it a line."""
        assert self._child.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._child.stdin.write(b"\n")

    def unlogged(self) -> list[str]:
        """The lines that have come since the last call."""
        first, self._logged = self._logged, len(self.output)
        return self.output[first:]

    def kill(self) -> None:
        # Once is enough, and later its number may be another's.
        if self._is_killed:
            return
        self._is_killed = True
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL)
        # A process that is stuck in the driver may never end.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(timeout=2)

    def _read(self, seconds: float) -> bytes:
        pipe = self._child.stdout
        assert pipe is not None
        if not select.select([pipe], [], [], seconds)[0]:
            return b""
        if not (chunk := os.read(pipe.fileno(), 1 << 16)):
            # It has closed its output, and is likely to be exiting.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(timeout=seconds)
        return chunk

    def _record(self, line: bytes) -> str:
        self.output.append(line.decode(errors="replace"))
        return self.output[-1]
