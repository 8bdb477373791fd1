"""Packs a finished build into one file, which `python3 frit-gpu.pyz` runs on a GPU host.

The host's Python may not be this one, so the bundle holds the sources of frit._native and of
nanobind, and builds them there.
"""

import argparse
import importlib.util
import json
import lzma
import re
import shutil
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path

from gpu import unpack
from gpu.ctest import cuda_tests

SOURCE = Path(__file__).resolve().parents[2]
MOST_BYTES = 50_000_000
SOURCES = ["LICENSE", "pyproject.toml", "include", "python/frit", "python/native", "tests/python"]
SOURCES += ["tools/bench/__init__.py", "tools/bench/workloads.py", "tools/gpu"]
#: These test the tools, or need packages that the host may lack.
LEFT_OUT = ["__pycache__", "test_*_tools.py", "test_fuzzer.py", "test_opinfo*.py", "test_onnx*.py"]
LEFT_OUT += ["language_models.py", "test_chat.py", "test_quantized.py"]
#: A host that has a C++ compiler has these, and PyTorch may need its newer versions of them.
HOST_LIBRARIES = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z|zstd)\.so")
#: Each binary holds LLVM, and the window reaches back to the copy in the one before.
XZ_FILTERS: list[dict[str, int]] = [
    {"id": lzma.FILTER_X86},
    {"id": lzma.FILTER_LZMA2, "preset": 2, "dict_size": 96 << 20},
]


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns(*LEFT_OUT))
    else:
        shutil.copy(source, target)


def copy_binary(source: Path, target: Path, libraries: Path) -> None:
    """Without its symbols, and with the libraries that it needs."""
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["strip", "-o", target, source], check=True)
    needed = subprocess.check_output(["ldd", source], text=True)
    for name, path in re.findall(r"(\S+) => (/.*) \(0x", needed):
        if not HOST_LIBRARIES.match(name) and not (libraries / name).exists():
            copy_binary(Path(path), libraries / name, libraries)


def stage_library(build: Path, root: Path) -> None:
    soname = (build / "lib/libfrit.so").readlink()
    copy_binary(build / "lib" / soname, root / "lib" / soname, root / "lib")
    (root / "lib/libfrit.so").symlink_to(soname)
    # It tells torch.compile where to find the backend.
    for metadata in build.glob("python/frit-*.dist-info"):
        copy(metadata, root / "python" / metadata.name)
    nanobind = importlib.util.find_spec("nanobind")
    if nanobind is None or nanobind.origin is None:
        raise SystemExit("this Python has no nanobind: use `make gpu-bundle`")
    for part in ("include", "src", "ext"):
        copy(Path(nanobind.origin).with_name(part), root / "nanobind" / part)


def stage_tests(build: Path, root: Path) -> list[dict[str, object]]:
    suites = cuda_tests(build)
    for program in {suite.program for suite in suites}:
        copy_binary(program, root / "bin" / program.name, root / "lib")
    for library in suites[0].simulator.glob("lib*.so*"):
        target = root / "simulator" / library.name
        target.parent.mkdir(exist_ok=True)
        if library.is_symlink():
            target.symlink_to(library.resolve().name)
        if not (real := target.with_name(library.resolve().name)).exists():
            copy_binary(library, real, root / "lib")
    return [
        {
            "name": s.name,
            "program": f"bin/{s.program.name}",
            "filter": s.filter,
            "variables": s.variables,
        }
        for s in suites
    ]


def version() -> str:
    command = ["git", "-C", str(SOURCE), "describe", "--always", "--dirty"]
    commit = subprocess.run(command, capture_output=True, text=True).stdout.strip()
    return f"commit {commit or 'unknown'}"


def write_bundle(root: Path, path: Path) -> None:
    with zipfile.ZipFile(path, "w") as bundle:
        bundle.write(unpack.__file__, "__main__.py")
        with (
            bundle.open(unpack.ARCHIVE, "w") as member,
            lzma.open(member, "wb", filters=XZ_FILTERS) as compressed,
            tarfile.open(fileobj=compressed, mode="w|") as archive,
        ):
            archive.add(root, arcname=".")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder, where the bundle goes too")
    build = parser.parse_args().build.resolve()
    bundle = build / "frit-gpu.pyz"
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for name in SOURCES:
            copy(SOURCE / name, root / name)
        stage_library(build, root)
        manifest = {"version": version(), "suites": stage_tests(build, root)}
        (root / "manifest.json").write_text(json.dumps(manifest, indent=2))
        write_bundle(root, bundle)
    size = bundle.stat().st_size
    if size > MOST_BYTES:
        bundle.unlink()
        raise SystemExit(f"the bundle would be {size / 1e6:.1f} MB, above {MOST_BYTES / 1e6:.0f}")
    print(f"{bundle}: {size / 1e6:.1f} MB. On the GPU host, run `python3 {bundle.name}`.")


if __name__ == "__main__":
    main()
