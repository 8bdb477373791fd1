"""The `frit` command, which runs, times or explains an ONNX model."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from frit import Error, stats
from frit.onnx import InferenceSession, SessionOptions

Feed = dict[str, Any]
#: It is set for the process that writes the report, whose settings are read as frit is imported.
_REPORTING = "FRIT_IS_REPORTING"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="frit", description="Runs an ONNX model.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, purpose in (
        ("run", "print the outputs, or save them"),
        ("bench", "time the first run and the later ones"),
        ("explain", "describe the kernels and buffers"),
    ):
        command = commands.add_parser(name, help=purpose, description=purpose)
        command.add_argument("model", type=Path, metavar="MODEL")
        command.add_argument(
            "inputs",
            nargs="*",
            metavar="INPUT",
            help="NAME=FILE.npy, or NAME=4x128 for made-up values of that shape. Without NAME= "
            "they are in the model's order. SIZE=4 sets a named size of those that are left out.",
        )
        command.add_argument("--threads", type=int, default=0, help="by default, one for each core")
        command.add_argument("--cuda", type=int, metavar="GPU", help="the number of a GPU")
        command.add_argument("--report", type=Path, metavar="PAGE", help="write the report page")
    commands.choices["run"].add_argument("--out", type=Path, metavar="FILE.npz")
    commands.choices["bench"].add_argument("--seconds", type=float, default=3)
    return parser


def _made_up(shape: list[int], dtype: np.dtype[Any]) -> Any:
    """Ones are valid tokens, masks and lengths."""
    if dtype.kind in "biu":
        return np.ones(shape, dtype)
    return np.random.default_rng(0).random(shape).astype(dtype)


def _feed(session: InferenceSession, words: list[str]) -> Feed:
    dtypes = session.input_dtypes
    shapes = {port.name: port.shape for port in session.get_inputs()}
    sizes: dict[str | None, int] = {
        size: 1 for shape in shapes.values() for size in shape if not isinstance(size, int)
    }
    feed: Feed = {}
    for word in words:
        name, _, value = word.partition("=")
        if not value or (name not in dtypes and name not in sizes and Path(word).is_file()):
            name, value = next((each for each in dtypes if each not in feed), word), word
        if name in sizes and name not in dtypes:
            sizes[name] = int(value)
        elif name not in dtypes:
            raise Error(f"frit: the input {name!r} is unknown: the model takes {list(dtypes)}")
        elif all(part.isdigit() for part in value.split("x")):
            feed[name] = _made_up(list(map(int, value.split("x"))), dtypes[name])
        else:
            with Path(value).open("rb") as file:
                try:
                    feed[name] = np.lib.format.read_array(file)
                except ValueError as error:
                    raise Error(f"frit: cannot read {value!r} as a .npy file: {error}") from error
    for name, x in feed.items():
        sizes |= {
            size: n for size, n in zip(shapes[name], x.shape, strict=False) if isinstance(size, str)
        }
    for name in [name for name in dtypes if name not in feed]:
        shape = [size if isinstance(size, int) else sizes[size] for size in shapes[name]]
        print(f"frit: {name!r} gets made-up values of shape {shape}", file=sys.stderr)
        feed[name] = _made_up(shape, dtypes[name])
    return feed


def _run(session: InferenceSession, feed: Feed, out: Path | None) -> None:
    names = [port.name for port in session.get_outputs()]
    outputs = dict(zip(names, session.run(None, feed), strict=True))
    for name, x in outputs.items():
        print(f"{name!r}: {x.dtype} {list(x.shape)}" + ("" if out else f"\n{x}"))
    if out:
        with zipfile.ZipFile(out, "w") as archive:
            for name, x in outputs.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, x)


def _bench(session: InferenceSession, feed: Feed, seconds: float) -> None:
    times: list[float] = []
    end = None
    while end is None or len(times) < 4 or time.perf_counter() < end:
        start = time.perf_counter()
        session.run(None, feed)
        times.append(1e3 * (time.perf_counter() - start))
        end = end or time.perf_counter() + seconds
    first, *later = times
    print(f"first run: {first:.1f} ms, with {stats().kernels_compiled} kernels compiled")
    print(f"median of {len(later)} runs: {statistics.median(later):.3f} ms")
    print(f"fastest: {min(later):.3f} ms")


def _report(page: Path, arguments: list[str]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        settings = {"FRIT_DEBUG": "report", "FRIT_DUMP_DIR": folder, _REPORTING: "1"}
        command = [sys.executable, "-m", "frit.command"]
        status = subprocess.call([*command, *arguments], env=os.environ | settings)
        for written in Path(folder).glob("*.html"):
            shutil.copyfile(written, page)
            print(f"frit: the report is {page}", file=sys.stderr)
    return status


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    options, rest = _parser().parse_known_args(arguments)
    if any(word.startswith("-") for word in rest):
        _parser().error(f"unrecognized arguments: {' '.join(rest)}")
    try:
        if options.report and _REPORTING not in os.environ:
            return _report(options.report, arguments)
        gpu = [("CUDAExecutionProvider", {"device_id": options.cuda})]
        providers = None if options.cuda is None else gpu
        session = InferenceSession(options.model, SessionOptions(options.threads), providers)
        feed = _feed(session, options.inputs + rest)
        if options.command == "run":
            _run(session, feed, options.out)
        elif options.command == "bench":
            _bench(session, feed, options.seconds)
        else:
            print(session.explain(feed), end="")
    except (Error, OSError, ValueError) as error:
        print(error if isinstance(error, Error) else f"frit: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
