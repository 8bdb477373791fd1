"""Measures how soon a language model answers in a new process, with frit's caches cold and warm.

The exit status is 1 if a warm start misses its target, or gives other tokens than eager.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers

from bench.processes import in_new_process

PROMPT = "The three largest cities of France are"
NEW_TOKENS = 16
#: A second process's first `generate`, against that with `backend="eager"`.
MOST_RATIO = 1.2
#: From a saved `aot_compile`.
MOST_SECONDS = 2.0


class Timed(NamedTuple):
    seconds: float
    processor_seconds: float
    result: Any


def timed(function: Callable[[], Any]) -> Timed:
    start, processor_start = time.perf_counter(), time.process_time()
    result = function()
    return Timed(time.perf_counter() - start, time.process_time() - processor_start, result)


def load(name: str) -> tuple[Any, torch.Tensor]:
    """The model has run once, so that its weights are in memory."""
    torch.set_grad_enabled(False)
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokens = transformers.AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt").input_ids
    model(tokens)
    return model, tokens


def first_generate(name: str, backend: str) -> Timed:
    model, tokens = load(name)

    def generate() -> Any:
        model.forward = torch.compile(model.forward, backend=backend)
        lengths = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
        return model.generate(tokens, do_sample=False, **lengths).tolist()

    return timed(generate)


def logits(model: Any, tokens: torch.Tensor) -> Any:
    return model(tokens, use_cache=False).logits


def save(name: str, path: Path) -> Timed:
    model, tokens = load(name)
    # Dynamo cannot save its guards on the local classes that transformers makes.
    options: Any = {"guard_filter_fn": torch.compiler.keep_portable_guards_unsafe}
    compiled: Any = torch.compile(logits, backend="frit", fullgraph=True, options=options)
    time = timed(lambda: compiled.aot_compile(((model, tokens), {})).save_compiled_function(path))
    return time._replace(result=logits(model, tokens).argmax(-1).tolist())


def first_saved_call(name: str, path: Path) -> tuple[Timed, Timed]:
    model, tokens = load(name)
    with path.open("rb") as file:
        loading = timed(lambda: torch.compiler.load_compiled_function(file))
    call = timed(lambda: loading.result(model, tokens).argmax(-1).tolist())
    return loading._replace(result=None), call


def show(label: str, time: Timed) -> Timed:
    print(f"{label:44} {time.seconds:6.2f} s {time.processor_seconds:6.2f} s of CPU", flush=True)
    return time


def measure_generate(name: str) -> bool:
    show("generate, frit, empty caches", in_new_process(first_generate, name, "frit"))
    eager = show('generate, backend="eager"', in_new_process(first_generate, name, "eager"))
    warm = show("generate, frit, second process", in_new_process(first_generate, name, "frit"))
    ratio = warm.seconds / eager.seconds
    print(f"second process against eager: {ratio:.2f}, at most {MOST_RATIO}")
    return ratio <= MOST_RATIO and warm.result == eager.result


def measure_saved(name: str, path: Path) -> bool:
    eager = show("aot_compile and save", in_new_process(save, name, path))
    is_met = True
    for kernels in ("compiled", "from the disk"):
        loading, call = in_new_process(first_saved_call, name, path)
        show("load_compiled_function", loading)
        show(f"first call, kernels {kernels}", call)
        is_met &= call.result == eager.result
    return is_met and call.seconds < MOST_SECONDS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--only", choices=("generate", "saved"))
    arguments = parser.parse_args()
    is_met = True
    for part in [arguments.only] if arguments.only else ["generate", "saved"]:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["FRIT_CACHE_DIR"] = os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder
            if part == "generate":
                is_met &= measure_generate(arguments.model)
            else:
                is_met &= measure_saved(arguments.model, Path(folder) / "saved")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
