#!/usr/bin/env python3
"""Has frit load what NumPy, safetensors and transformers write, and has them load what it saves.

Usage: check_files.py build/bin/frit_convert
"""

import itertools
import json
import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import torch
import transformers
from safetensors.torch import load_file, save_file

CODES = ("b1", "i1", "i2", "i4", "i8", "u1", "f2", "f4", "f8")
SHAPES = ((), (0,), (5,), (2, 0, 3), (3, 4), (2, 3, 1, 5), (1,) * 22 + (2, 3))
DTYPES = (
    *(torch.bool, torch.int8, torch.int16, torch.int32, torch.int64, torch.uint8),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
)


@dataclass
class Case:
    path: Path
    #: An array, tensors by name, or words that the error must hold.
    expected: Any
    metadata: dict[str, str] = field(default_factory=dict)

    @property
    def saved(self) -> Path:
        suffix = ".npy" if self.path.suffix in (".npy", ".npz") else ".safetensors"
        return self.path.with_name(f"{self.path.name}.saved{suffix}")


def truncated(path: Path) -> Iterator[Case]:
    whole = path.read_bytes().rstrip(b"\n")
    for size in (1, 9, 40, len(whole) // 2, len(whole) - 1):
        cut = path.with_name(f"{size}.{path.name}")
        cut.write_bytes(whole[:size])
        yield Case(cut, "truncated")


def npy_cases(folder: Path) -> Iterator[Case]:
    random = np.random.default_rng(0)
    kinds = itertools.product(CODES, "<>", SHAPES, (False, True), (1, 2, 3))
    for number, (code, byte_order, shape, is_fortran, version) in enumerate(kinds):
        values = random.integers(0, 2, shape) if code == "b1" else random.uniform(0, 127, shape)
        array = np.array(values, byte_order + code, order="F" if is_fortran else "C")
        path = folder / f"{number}.npy"
        with path.open("wb") as file:
            np.lib.format.write_array(file, array, (version, 0))
        yield Case(path, array)
    yield from truncated(path)
    for code in ("u2", "u4", "u8", "c8", "g", "U3", "S3", "V2", "O", "M8[ns]", "i4,f4"):
        np.save(path := folder / f"{code}.npy", np.zeros(3, code))
        yield Case(path, "not supported")
    np.save(path := folder / "rank.npy", np.zeros((1,) * 25))
    yield Case(path, "at most 24 axes")
    np.savez(path := folder / "archive.npz", a=np.zeros(3))
    yield Case(path, ".npz")


def safetensors_cases(folder: Path) -> Iterator[Case]:
    tensors = {
        f'{dtype} "{shape}" 重み': (torch.rand(shape) * 100).to(dtype)
        for dtype, shape in itertools.product(DTYPES, SHAPES)
    }
    metadata = {"format": "pt", "config": json.dumps({"a": [[1], "\n"]}), "": "é"}
    save_file({}, path := folder / "none.safetensors")
    yield Case(path, {})
    save_file(tensors, path := folder / "plain.safetensors")
    yield Case(path, tensors)
    save_file(tensors, path := folder / "all.safetensors", metadata)
    yield Case(path, tensors, metadata)
    yield from truncated(path)

    # Early versions of safetensors did not pad the header.
    whole = path.read_bytes()
    end = 8 + int.from_bytes(whole[:8], "little")
    for spaces in range(1, 8):
        path = folder / f"unaligned{spaces}.safetensors"
        header = whole[8:end] + b" " * spaces
        path.write_bytes(len(header).to_bytes(8, "little") + header + whole[end:])
        yield Case(path, load_file(path), metadata)

    for dtype in (torch.float8_e4m3fn, torch.float8_e5m2, torch.uint16, torch.complex64):
        save_file({"x": torch.zeros(3, dtype=dtype)}, path := folder / f"{dtype}.safetensors")
        yield Case(path, "lacks its dtype")
    torch.save(tensors, path := folder / "pytorch_model.bin")
    yield Case(path, "torch.save")


def sharded_cases(folder: Path) -> Iterator[Case]:
    config = transformers.BertConfig(
        vocab_size=100, hidden_size=48, intermediate_size=64, num_hidden_layers=3
    )
    model = transformers.BertModel(config)
    model.save_pretrained(folder, max_shard_size="100KB")
    path = folder / "model.safetensors.index.json"
    metadata = json.loads(path.read_text())["metadata"]
    yield Case(path, model.state_dict(), {key: str(value) for key, value in metadata.items()})
    yield from truncated(path)
    yield Case(folder / "config.json", "not an index")


def describe(tensor: torch.Tensor) -> object:
    return tensor.dtype, tensor.shape, tensor.reshape(math.prod(tensor.shape)).tolist()


def passes(case: Case, outcome: str) -> bool:
    if isinstance(case.expected, str):
        return case.expected in outcome.rpartition(f'{case.path}":')[2]
    if outcome != "ok":
        return False
    if isinstance(case.expected, np.ndarray):
        array = np.load(case.saved)
        native = case.expected.dtype.newbyteorder("=")
        return bool(array.dtype == native) and np.array_equal(array, case.expected)
    with safetensors.safe_open(case.saved, "pt") as file:
        metadata = file.metadata() or {}
    tensors = {name: describe(each) for name, each in load_file(case.saved).items()}
    expected = {name: describe(each) for name, each in case.expected.items()}
    return metadata == case.metadata and tensors == expected


def main(convert: str) -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cases = [*npy_cases(folder), *safetensors_cases(folder), *sharded_cases(folder)]
        paths = [path for case in cases for path in (case.path, case.saved)]
        outcomes = subprocess.check_output([convert, *paths], text=True).splitlines()
        failures = [pair for pair in zip(cases, outcomes, strict=True) if not passes(*pair)]
    for case, outcome in failures:
        print(f"{case.path.name} failed, and frit said: {outcome}")
    print(f"{len(cases) - len(failures)} of {len(cases)} files passed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
