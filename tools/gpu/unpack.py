"""The entry point of the bundle, which is a zip application around one compressed archive."""

import os
import shutil
import sys
import tarfile
import time
import zipfile
from pathlib import Path

ARCHIVE = "files.tar.xz"
#: It is made in the current folder, and stays so that a failed test can be run again.
FOLDER = "frit-gpu-files"


def main() -> None:
    started = time.time()
    shutil.rmtree(FOLDER, ignore_errors=True)
    with (
        zipfile.ZipFile(sys.argv[0]) as bundle,
        tarfile.open(fileobj=bundle.open(ARCHIVE), mode="r|xz") as archive,
    ):
        archive.extractall(FOLDER, filter="data")
    command = [sys.executable, "-m", "gpu.run", f"--started={started}", *sys.argv[1:]]
    os.execve(sys.executable, command, {**os.environ, "PYTHONPATH": str(Path(FOLDER, "tools"))})


if __name__ == "__main__":
    main()
