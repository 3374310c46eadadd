"""Small files in the data folder that only save work, so that losing one is no error."""

import contextlib
import os
import time
import zlib
from pathlib import Path

from ctxtop.core.base.paths import data_home
from ctxtop.core.base.private_files import make_private_folder

# The folders that `purge --caches` empties, and what each holds. None holds a session's text.
CACHES = {
    "evictions": "the labels of kept-out results that have expired or made room, for a miss to name",
    "history": "filters that spare a search of past sessions from reading every transcript",
    "hook/windows": "which window sizes the hook has passed on",
    "listings": "each session's folder, model and size, for listing many",
    "masking-rules": "the compiled rules that find credentials",
    "newest": "each project's newest session",
    "plans": "the window sizes that past sessions reached",
    "prices": "the prices and windows of the models that you use",
    "status": "the figures from which a status line goes on",
    "windows": "the window sizes that agents have stated",
}
SEARCH_CACHES = ("evictions", "history")

_KEPT_SECONDS = 30 * 86_400


def cache_file(folder: str, key: str) -> Path:
    """The file for a key, such as a session's path, in one of the data folder's subfolders."""
    return data_home() / folder / cache_name(key)


def cache_name(key: str) -> str:
    data = key.encode(errors="replace")
    return f"{zlib.crc32(data):08x}{zlib.crc32(data[::-1]):08x}"


def read_cache(path: Path) -> bytes:
    """The file's content, which is empty if it cannot be read."""
    try:
        return path.read_bytes()
    except OSError:
        return b""


def write_cache(path: Path, data: bytes) -> None:
    """Saves the data if it can. A new file clears out month-old ones."""
    with contextlib.suppress(OSError):
        if not path.exists():
            prepare_folder(path.parent)
        replace_file(path, data)


def prepare_folder(folder: Path) -> None:
    """Makes a cache's folder, for its owner's eyes only, and removes the files that are a month old."""
    make_private_folder(folder)
    oldest = time.time() - _KEPT_SECONDS
    for path, status in files_in(folder):
        if status.st_mtime < oldest:
            path.unlink(missing_ok=True)


def replace_file(path: Path, data: bytes) -> None:
    """Writes a private file in one step, but does not wait for the disk."""
    scratch = path.with_suffix(f".{os.getpid()}")
    try:
        with open(scratch, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
        os.replace(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def files_in(folder: Path) -> list[tuple[Path, os.stat_result]]:
    """The files of a cache, which may not exist and which other processes may be changing."""
    files = []
    for path in folder.glob("*"):
        with contextlib.suppress(FileNotFoundError):
            files.append((path, path.stat()))
    return files
