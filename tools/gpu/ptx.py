"""Compiles CUDA sources with the real NVRTC, once for each content, and reads the results."""

import hashlib
import os
import re
import subprocess
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from gpu import libraries
from gpu.results import replace_file

#: Starting NVRTC costs as much as a few kernels.
SOURCES_PER_PROCESS = 32
#: Its PTX changes with NVRTC's version and with frit's options, and so names the cache.
PROBE = 'extern "C" __global__ void probe(float* x) { x[0] = x[1] * x[2] + x[3] / x[4]; }\n'


class NvrtcMissingError(Exception):
    pass


@dataclass(frozen=True)
class Ptx:
    """The PTX after the assembler's report, or else an error."""

    text: str

    @property
    def error(self) -> str:
        return self.text if self.text.startswith("error: ") else ""

    @property
    def registers(self) -> int:
        return self._reported(r"Used (\d+) registers")

    @property
    def spilled_bytes(self) -> int:
        return self._reported(r"(\d+) bytes spill stores")

    def widest_vector(self, instruction: str) -> int:
        """The bits of the widest `ld` or `st` of a vector in global memory, or 0."""
        pattern = rf"\b{instruction}\.global[\w.:]*?\.v(\d)\.[a-z]+(\d+)"
        found = re.findall(pattern, self.text)
        return max((int(lanes) * int(bits) for lanes, bits in found), default=0)

    def _reported(self, pattern: str) -> int:
        if not (numbers := re.findall(pattern, self.text)):
            raise ValueError(f"the assembler's report has no `{pattern}`:\n{self.text[:500]}")
        return max(map(int, numbers))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]


class Nvrtc:
    def __init__(self, program: Path, cache: Path) -> None:
        self._program = program
        cache.mkdir(parents=True, exist_ok=True)
        (cache / "probe.cu").write_text(PROBE)
        (probe,) = self._run([cache / "probe.cu"], 80)
        if not (version := re.search(r"release [\d.]+, V([\d.]+)", probe.text)):
            raise NvrtcMissingError(probe.text)
        self.version = version[1]
        self._folder = cache / digest(re.sub(r".*Compile time.*", "", probe.text))
        self._folder.mkdir(exist_ok=True)

    def path_of(self, source: str, architecture: int | None = None) -> Path:
        """Where the source is kept, or its PTX."""
        suffix = f"sm_{architecture}.ptx" if architecture else "cu"
        return self._folder / f"{digest(source)}.{suffix}"

    def compile(self, sources: Collection[str], architecture: int) -> dict[str, Ptx]:
        """Faults are not cached, since the next run may be on a mended machine or build."""
        paths = {source: self.path_of(source, architecture) for source in sources}
        results = {source: Ptx(path.read_text()) for source, path in paths.items() if path.exists()}
        new = [source for source in paths if source not in results]

        def compile_batch(first: int) -> None:
            batch = new[first : first + SOURCES_PER_PROCESS]
            for source in batch:
                self.path_of(source).write_text(source)
            compiled = self._run([self.path_of(source) for source in batch], architecture)
            for source, ptx in zip(batch, compiled, strict=True):
                results[source] = ptx
                if not ptx.error and not ptx.spilled_bytes:
                    replace_file(paths[source], ptx.text)

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(compile_batch, range(0, len(new), SOURCES_PER_PROCESS)))
        return results

    def opcodes(self, source: str, architecture: int) -> set[str]:
        """Those in the disassembly of a compiled kernel on the tensor cores."""
        cubin = f"{self.path_of(source)}.{architecture}.cubin"
        text = subprocess.check_output([libraries.disassembler(), cubin], text=True)
        return set(re.findall(r"\*/\s+(?:@\S+ )?([A-Z]\w*)", text))

    def _run(self, files: Sequence[Path], architecture: int) -> list[Ptx]:
        command: list[str | Path] = [self._program, str(architecture), *files]
        output = subprocess.check_output(
            command, text=True, env=os.environ | libraries.search_path()
        )
        return [Ptx(text) for text in output.split("\0")[:-1]]
