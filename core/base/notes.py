"""Small files in the data folder for what ctxtop was told and cannot work out again.

Each kind has a folder, where a note stays for a month. Losing one only makes an answer less exact.
"""

import contextlib
import os
import time
import zlib
from pathlib import Path

from ctxtop.core.base.paths import data_home
from ctxtop.core.base.private_files import make_private_folder, private

_KEPT_SECONDS = 30 * 86_400


def note_file(folder: str, key: str) -> Path:
    """The file for a key, such as a session's path. Released versions' notes are found by the same name."""
    data = key.encode(errors="replace")
    return data_home() / folder / f"{zlib.crc32(data):08x}{zlib.crc32(data[::-1]):08x}"


def read_note(path: Path) -> bytes:
    """The file's content, which is empty if it cannot be read."""
    try:
        return path.read_bytes()
    except OSError:
        return b""


def write_note(path: Path, data: bytes) -> None:
    """Saves the data if it can. A new note clears out the old ones beside it."""
    with contextlib.suppress(OSError):
        if not path.exists():
            make_private_folder(path.parent)
            _delete_old_files(path.parent)
        _replace_file(path, data)


def files_in(folder: Path) -> list[tuple[Path, os.stat_result]]:
    """The files of a folder, which may not exist and which other processes may be changing."""
    files = []
    for path in folder.glob("*"):
        with contextlib.suppress(FileNotFoundError):
            files.append((path, path.stat()))
    return files


def _delete_old_files(folder: Path) -> None:
    oldest = time.time() - _KEPT_SECONDS
    for path, status in files_in(folder):
        if status.st_mtime < oldest:
            path.unlink(missing_ok=True)


def _replace_file(path: Path, data: bytes) -> None:
    """Writes a private file in one step, but does not wait for the disk."""
    scratch = path.with_suffix(f".{os.getpid()}")
    try:
        with open(scratch, "wb", opener=private) as file:
            file.write(data)
        os.replace(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)
