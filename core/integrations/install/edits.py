"""Changing other programs' files: under their locks, backed up, and all or none."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.agents.settings import read_bytes
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.files import write_atomically

_BACKUP = ".ctxtop-backup-"
# The agents lock with proper-lockfile: a folder, which its holder touches to show that it is alive.
_STALE_SECONDS = 10
_WAIT_SECONDS = 15


class FileEdit(NamedTuple):
    path: Path
    before: bytes | None
    after: bytes | None
    """None where there is no file."""
    lines: list[str]
    """The change as it is shown."""
    is_own: bool = False
    """The whole file is ctxtop's, so it needs no backup."""


@contextmanager
def locked(lock: Path) -> Iterator[None]:
    """Hold an agent's lock, so that neither its writes nor ours are lost."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        with suppress(FileExistsError):
            lock.mkdir()
            break
        with suppress(FileNotFoundError):
            if lock.stat().st_mtime < time.time() - _STALE_SECONDS:
                lock.rmdir()
        if time.monotonic() > deadline:
            raise CtxtopError(f"Another program holds {lock}. Nothing was changed; try again.")
        time.sleep(0.01)
    try:
        yield
    finally:
        with suppress(FileNotFoundError):
            lock.rmdir()


def apply(edits: Sequence[FileEdit]) -> list[Path]:
    """Make all of the edits or none, and return the backups."""
    for edit in edits:
        if read_bytes(edit.path) != edit.before:
            raise CtxtopError(f"{edit.path} was changed just now. Nothing was written; try again.")
    backups = [
        _back_up(each.path, each.before) for each in edits if each.before is not None and not each.is_own
    ]
    for done, edit in enumerate(edits):
        try:
            _write(edit.path, edit.after)
        except BaseException:
            for made in edits[:done]:
                _write(made.path, made.before)
            raise
    return backups


def backups_of(path: Path) -> dict[int, Path]:
    """A file's backups by their numbers. The newest has the highest."""
    numbered = ((each.name.rpartition("-")[2], each) for each in path.parent.glob(f"{path.name}{_BACKUP}*"))
    return {int(number): each for number, each in numbered if number.isdecimal()}


def _back_up(path: Path, data: bytes) -> Path:
    backup = path.with_name(f"{path.name}{_BACKUP}{max(backups_of(path), default=0) + 1}")
    write_atomically(backup, data)
    return backup


def _write(path: Path, data: bytes | None) -> None:
    if data is None:
        os.unlink(path.resolve())
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data, path.stat().st_mode & 0o777 if path.exists() else 0o600)
