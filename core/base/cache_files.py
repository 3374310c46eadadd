"""Small files in the data folder that only save work, so that losing one is no error."""

import contextlib
import os
import time
import zlib
from pathlib import Path

from ctxtop.core.base.paths import data_home

_KEPT_SECONDS = 30 * 86_400


def cache_file(folder: str, key: str) -> Path:
    """The file for a key, such as a session's path, in one of the data folder's subfolders."""
    data = key.encode(errors="replace")
    return data_home() / folder / f"{zlib.crc32(data):08x}{zlib.crc32(data[::-1]):08x}"


def read_cache(path: Path) -> bytes:
    """The file's content, which is empty if it cannot be read."""
    try:
        return path.read_bytes()
    except OSError:
        return b""


def write_cache(path: Path, data: bytes) -> None:
    """Replace the file in one step, for its owner's eyes only. A new file clears out month-old ones."""
    scratch = path.with_suffix(f".{os.getpid()}")
    with contextlib.suppress(OSError):
        if not path.exists():
            for folder in (path.parent.parent, path.parent):
                folder.mkdir(0o700, parents=True, exist_ok=True)
            _remove_old_files(path.parent)
        try:
            with open(scratch, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(data)
            os.replace(scratch, path)
        finally:
            scratch.unlink(missing_ok=True)


def _remove_old_files(folder: Path) -> None:
    oldest = time.time() - _KEPT_SECONDS
    for path in folder.iterdir():
        with contextlib.suppress(OSError):
            if path.stat().st_mtime < oldest:
                path.unlink()
