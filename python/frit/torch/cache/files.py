"""The folders of AOTAutograd's cache that hold frit's entries, one for each key.

PyTorch would unpickle and run any file there. A sound one is this user's, is named by the hash of
its contents, and holds the key.
"""

import hashlib
import os
import stat
from collections.abc import Iterable

from frit.torch.cache import private


def key_of(lines: Iterable[str]) -> str:
    digest = hashlib.sha256("\n".join(lines).encode(errors="backslashreplace"))
    return f"frit{digest.hexdigest()}"


def keep_sound(key: str) -> list[bytes]:
    """Removes the other files. Raises OSError if it cannot, or if the folder is not this user's."""
    folder = private.cache_folder(key)
    folder.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.geteuid() or not stat.S_ISDIR(status.st_mode):
        raise PermissionError(f"{folder} is not a folder of this user's")
    if stat.S_IMODE(status.st_mode) != stat.S_IRWXU:
        folder.chmod(stat.S_IRWXU)
    sound = []
    # A name that starts with a dot is that of a file that is being written.
    for path in folder.glob("[!.]*"):
        contents = path.read_bytes() if path.lstat().st_uid == os.geteuid() else b""
        if path.name == private.name_of_entry(contents) and key.encode() in contents:
            sound.append(contents)
        else:
            path.unlink(missing_ok=True)
    return sound
