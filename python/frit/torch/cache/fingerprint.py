"""Tells this frit and this PyTorch from any others, wherever they are installed."""

import functools
import hashlib
import sys
import time
import zlib
from pathlib import Path

import torch

from frit import _native

_PACKAGE = Path(_native.__file__).parent
_BLOCK_BYTES = 1 << 20
_IMPORTED = time.time()


def _checksum(path: Path) -> int:
    value = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            value = zlib.crc32(block, value)
    return value


def _libraries() -> list[Path]:
    """libfrit lies in the package only if that was installed."""
    lines = Path("/proc/self/maps").read_text(errors="surrogateescape").splitlines()
    mapped = {Path(line.split(maxsplit=5)[-1]) for line in lines if "/libfrit" in line}
    return [Path(_native.__file__), *sorted(mapped)]


@functools.cache
def fingerprint() -> str | None:
    """None if a file has been replaced since the backend was imported."""
    digest = hashlib.sha256(f"{torch.__version__} {torch.version.git_version}".encode())
    digest.update(str(sys.version_info[:2]).encode())
    try:
        for path in (*sorted(_PACKAGE.glob("*.py")), *sorted(_PACKAGE.glob("torch/**/*.py"))):
            if _IMPORTED < path.stat().st_mtime <= time.time():
                return None
            digest.update(f"{path.relative_to(_PACKAGE)}\0".encode() + path.read_bytes())
        digest.update(str([_checksum(each) for each in _libraries()]).encode())
    except OSError:
        return None
    return digest.hexdigest()
