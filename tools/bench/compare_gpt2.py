#!/usr/bin/env python3
"""Checks the text of examples/gpt2 against transformers, and compares their decoding speeds.

Needs `pip install torch transformers`. Exits with 1 if a text differs.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

PROMPTS = [
    "The quick brown fox",
    "A",
    "def fibonacci(n):\n\tif n  <= 1:\n",
    "I can't believe it's 2,048 o'clock; we'll see.  ",
    "Déjà vu at the café in Zürich cost 5 €, and",
    "東京は日本の首都です。",
    "Привет, как дела? 🙂🙂",
    "That was the end.<|endoftext|>Scientists have",
    "Thank you for reading. Follow me on Twitter.",
    "In a hole in the garden lived a family of careful mice. " * 12,
]
TARGET_RATIO = 1.5
# The example's speed leaves out its first four tokens, which read the prompt and compile.
WARMUP_TOKENS = 4


class Transformers:
    def __init__(self, folder: Path) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.model = AutoModelForCausalLM.from_pretrained(folder).eval()
        # Weights that are mapped from the file may be misaligned, and copies are not.
        for parameter in self.model.parameters():
            parameter.data = parameter.data.clone()

    def generate(self, prompt: str, count: int) -> tuple[list[int], float]:
        """The new tokens, and the seconds that they took."""
        inputs = self.tokenizer(prompt, return_tensors="pt")
        start = time.perf_counter()
        with torch.inference_mode():
            output = self.model.generate(
                **inputs,
                max_new_tokens=count,
                do_sample=False,
                pad_token_id=self.tokenizer.eos_token_id,
            )
        seconds = time.perf_counter() - start
        return output[0, inputs["input_ids"].shape[1] :].tolist(), seconds

    def text(self, prompt: str, count: int) -> str:
        tokens, _ = self.generate(prompt, count)
        return prompt + str(self.tokenizer.decode(tokens, skip_special_tokens=True))

    def tokens_per_second(self, prompt: str, count: int) -> float:
        """As the example counts them: warm, and without the prompt or the start of a call."""
        self.generate(prompt, WARMUP_TOKENS)
        _, start_seconds = self.generate(prompt, WARMUP_TOKENS)
        tokens, seconds = self.generate(prompt, count)
        return (len(tokens) - WARMUP_TOKENS) / (seconds - start_seconds)


def run_example(options: argparse.Namespace, prompt: str) -> tuple[str, str]:
    """The text, and the report on stderr."""
    result = subprocess.run(
        [options.binary, options.model, prompt, "--tokens", str(options.tokens)],
        env=os.environ | {"FRIT_THREADS": str(options.threads)},
        capture_output=True,
    )
    if result.returncode != 0:
        sys.exit(f"{options.binary} ended with {result.returncode}: {result.stderr.decode()}")
    return result.stdout.decode().removesuffix("\n"), result.stderr.decode()


def count_differences(options: argparse.Namespace, peer: Transformers) -> int:
    differences = 0
    for prompt in PROMPTS:
        text, _ = run_example(options, prompt)
        expected = peer.text(prompt, options.tokens)
        if text == expected:
            print(f"same text: {prompt[:60]!r}")
        else:
            differences += 1
            print(f"DIFFERENT text:\n  frit         {text!r}\n  transformers {expected!r}")
    return differences


def compare_speed(options: argparse.Namespace, peer: Transformers) -> None:
    """The two take turns, so that a busy spell of the machine slows both."""
    ours, theirs = [], []
    for _ in range(options.rounds):
        _, report = run_example(options, PROMPTS[0])
        speed = re.search(r"decoding: ([\d.]+) tokens/s", report)
        if speed is None:
            sys.exit(f"Timing needs more than {WARMUP_TOKENS} tokens.")
        ours.append(float(speed[1]))
        theirs.append(peer.tokens_per_second(PROMPTS[0], options.tokens))
    frit_speed, peer_speed = statistics.median(ours), statistics.median(theirs)
    print(f"\n{report}\nMedians of {options.rounds} rounds on {options.threads} threads")
    print(f"frit {frit_speed:.1f} tokens/s, transformers {peer_speed:.1f} tokens/s")
    print(f"ratio {frit_speed / peer_speed:.2f}, target {TARGET_RATIO}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the model's folder")
    parser.add_argument("--binary", type=Path, default=Path(__file__).parents[2] / "build/bin/gpt2")
    parser.add_argument("--tokens", type=int, default=40)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=7, help="of timing; 0 checks only the text")
    options = parser.parse_args()

    torch.set_num_threads(options.threads)
    peer = Transformers(options.model)
    differences = count_differences(options, peer)
    if options.rounds > 0:
        compare_speed(options, peer)
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
