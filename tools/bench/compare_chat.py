"""Times examples/chat and llama.cpp in turns, on the same quantized files and the same threads.

Each file's perplexity is compared first, on a text that both read alike.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import llama_cpp

PROMPT, DECODED = 256, 32
#: frit's perplexity may be this many times llama.cpp's.
WORST_PERPLEXITY = 1.01
#: Every Debian system has it.
TEXT = "/usr/share/common-licenses/GPL-2"


def run(*command: object, **variables: str) -> tuple[str, int]:
    """Gives all that it printed, and its peak memory in MB."""
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            [str(each) for each in command], stdout=log, stderr=log, env=os.environ | variables
        )
        _, status, usage = os.wait4(process.pid, 0)
        log.seek(0)
        if status != 0:
            raise SystemExit(f"{command[0]} failed:\n{log.read()}")
        return log.read(), usage.ru_maxrss >> 10


def number_after(words: str, text: str) -> float:
    return float(re.findall(words + r"([\d.]+)", text)[-1])


class Contest:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.threads = len(os.sched_getaffinity(0))
        self.tools = options.folder / "build" / "bin"
        self.ours = {"FRIT_THREADS": str(self.threads)}
        self.theirs: dict[str, str] = {}
        if options.avx2:
            self.ours["FRIT_CPU"] = "x86-64-v3"
            self.theirs["LD_LIBRARY_PATH"] = str(options.folder / "avx2" / "bin")

    def perplexities(self, file: Path) -> tuple[float, float]:
        tool = [self.tools / "llama-perplexity", "-m", file, "-f", TEXT, "-t", self.threads]
        ours, _ = run(self.options.chat, file, "--perplexity", TEXT, **self.ours)
        theirs, _ = run(*tool, **self.theirs)
        return number_after("perplexity: ", ours), number_after("PPL = ", theirs)

    def turn(self, file: Path) -> list[float]:
        """For frit and then llama.cpp: the speeds of a prompt and of decoding, and the memory."""
        depth = self.options.depth
        sizes = f"{PROMPT},{DECODED},{depth}"
        ours, our_peak = run(self.options.chat, file, "--bench", sizes, **self.ours)
        tool = [self.tools / "llama-bench", "-m", file, "-t", self.threads, "-o", "jsonl"]
        theirs, peak = run(*tool, "-p", PROMPT, "-n", DECODED, "-d", depth, **self.theirs)
        rows = [json.loads(line) for line in theirs.splitlines() if line.startswith("{")]
        speeds = [number_after(f"{name}: ", ours) for name in ("prompt", "decode")]
        return [*speeds, our_peak, *(row["avg_ts"] for row in rows), peak]


def parse_options() -> argparse.Namespace:
    every = [f"{model}-{each}" for model in llama_cpp.MODELS for each in llama_cpp.FORMATS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", default=every, help="such as smol-Q4_0")
    parser.add_argument("--folder", type=Path, default="build/llama.cpp", help="for the peer")
    parser.add_argument("--chat", type=Path, default="build/bin/chat")
    parser.add_argument("--avx2", action="store_true", help="keeps both to AVX2")
    parser.add_argument("--depth", type=int, default=0, help="tokens in the cache at the start")
    parser.add_argument("--turns", type=int, default=3)
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    llama_cpp.prepare(options.folder, options.avx2)
    contest = Contest(options)
    print("Each cell is frit's figure, llama.cpp's, and their ratio.\n")
    print(
        "| File | Prompt, tokens/s | Decoding, tokens/s | Peak MB | Perplexity |\n"
        + "|---" * 5
        + "|"
    )
    ratios = []
    for name in options.files:
        file = options.folder / f"{name}.gguf"
        # Random weights have no perplexity to speak of.
        scores = [contest.perplexities(file)] if name.startswith("smol") else []
        turns = [contest.turn(file) for _ in range(options.turns)]
        medians = [statistics.median(each) for each in zip(*turns, strict=True)]
        pairs = [*zip(medians[:3], medians[3:], strict=True), *scores]
        ratios.append([ours / theirs for ours, theirs in pairs])
        cells = [f"{ours:.4g}, {theirs:.4g}: {ours / theirs:.3g}" for ours, theirs in pairs]
        print(f"| {name} |", " | ".join([*cells, ""][:4]), "|", flush=True)
    for column, work in enumerate(("Prompts", "Decoding")):
        speedups = [row[column] for row in ratios]
        mean = statistics.geometric_mean(speedups)
        print(f"{work}: {mean:.2f} times as fast, and {min(speedups):.2f} at worst")
    return int(any(ratio > WORST_PERPLEXITY for row in ratios for ratio in row[3:]))


if __name__ == "__main__":
    sys.exit(main())
