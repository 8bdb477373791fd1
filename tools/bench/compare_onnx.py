"""Times frit, ONNX Runtime and OpenVINO in turns, on the same ONNX files with dynamic axes.

Each result is checked against ONNX Runtime's. Then new processes run MiniLM, for the time to the
first result and the peak of memory.
"""

import argparse
import functools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import openvino
import torch
from huggingface_hub import hf_hub_download

import frit.onnx
from bench import compare, onnx_export, vino
from bench.workloads import GROUPS

Feed = dict[str, Any]
#: The file in Xenova/all-MiniLM-L6-v2, and the shape of its tokens.
PUBLISHED = {
    "xenova_query": ("model", (1, 16)),
    "xenova_batch": ("model", (4, 128)),
    "xenova_int8_query": ("model_quantized", (1, 16)),
    "xenova_int8_batch": ("model_quantized", (4, 128)),
}
EXPORTED = {build.__name__: build for build in GROUPS["model"]}
FIRST_RESULT = """
import sys, numpy, {} as runtime
session = runtime.InferenceSession(sys.argv[1])
session.run(None, {{each.name: numpy.ones((1, 16), "int64") for each in session.get_inputs()}})
print(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1])
"""


def published(file: str) -> Path:
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx"))


def model_and_feed(name: str, folder: Path) -> tuple[Path, Feed]:
    if name in PUBLISHED:
        file, shape = PUBLISHED[name]
        tokens = np.random.default_rng(0).integers(1000, 30000, shape)
        others = {"attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
        return published(file), {"input_ids": tokens, **others}
    torch.manual_seed(0)
    model, (x,) = EXPORTED[name]()
    path = folder / f"{name}.onnx"
    if not path.exists():
        onnx_export.save_with_dynamic_axes(model, x, path)
    return path, {"x": x.numpy()}


def calls_for(path: Path, feed: Feed) -> list[Callable[[], Any]]:
    """ONNX Runtime, OpenVINO and frit. OpenVINO gets the shapes in advance, which is faster."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    graph = openvino.Core().read_model(path)
    graph.reshape({name: x.shape for name, x in feed.items()})
    request = openvino.Core().compile_model(graph, "CPU", vino.settings()).create_infer_request()
    return [
        functools.partial(onnxruntime.InferenceSession(path, options).run, None, feed),
        functools.partial(request.infer, feed, share_inputs=True, share_outputs=True),
        functools.partial(frit.onnx.InferenceSession(path, options).run, None, feed),
    ]


def first_result(module: str) -> str:
    command = [sys.executable, "-c", FIRST_RESULT.format(module), str(published("model"))]
    start = time.perf_counter()
    peak = subprocess.check_output(command, env=os.environ | {"FRIT_CACHE_DIR": ""})
    return f"{module}: {time.perf_counter() - start:.2f} s and {int(peak) >> 10} MB"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*PUBLISHED, *EXPORTED])
    parser.add_argument("--folder", type=Path, default="build/onnx-models", help="for the exports")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    compare.keep_freed_memory()
    print("| Model | ONNX Runtime, ms | OpenVINO | frit | Speed-up | Error |\n" + "|---" * 6 + "|")
    speedups = []
    for name in options.names:
        calls = calls_for(*model_and_feed(name, options.folder))
        wanted, *others = (call()[0] for call in calls)
        *_, error = errors = [np.linalg.norm(x - wanted) / np.linalg.norm(wanted) for x in others]
        # In int8, one activation that rounds the other way changes all that follow.
        if not max(errors) < (0.2 if "int8" in name else compare.TOLERANCE):
            raise SystemExit(f"{name}: the relative errors are {errors}")
        seconds = compare.time_in_turns(calls)
        speedups.append(min(seconds[:2]) / seconds[2])
        cells = " | ".join(f"{1e3 * each:.3g}" for each in seconds)
        print(f"| {name} | {cells} | {speedups[-1]:.2f} | {error:.0e} |", flush=True)
    print(f"\nGeometric mean {statistics.geometric_mean(speedups):.2f}, worst {min(speedups):.2f}")
    print("To the first result,", ", ".join(map(first_result, ("onnxruntime", "frit.onnx"))))
    return 0


if __name__ == "__main__":
    sys.exit(main())
