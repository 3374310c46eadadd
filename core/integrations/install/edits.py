"""Changing other programs' files: under their locks, backed up, and all or none."""

import glob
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
_BACKUP_DIGITS = 3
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


class Backup(NamedTuple):
    number: int
    path: Path
    is_from_old_release: bool
    """Releases up to 0.2.0 laid a file out anew when they changed it. They did not pad the number."""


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
    backups = [_back_up(edit.path, edit.before) for edit in edits if edit.before is not None]
    try:
        for edit in edits:
            _write(edit.path, edit.after)
    except BaseException:
        for edit in edits:
            if read_bytes(edit.path) != edit.before:
                _write(edit.path, edit.before)
        raise
    return backups


def backups_of(path: Path) -> list[Backup]:
    """A file's backups, newest first."""
    backups = []
    for candidate in path.parent.glob(f"{glob.escape(path.name)}{_BACKUP}*"):
        digits = candidate.name.rpartition("-")[2]
        if digits.isdecimal():
            backups.append(Backup(int(digits), candidate, is_from_old_release=len(digits) < _BACKUP_DIGITS))
    return sorted(backups, reverse=True)


def _back_up(path: Path, data: bytes) -> Path:
    number = max((backup.number for backup in backups_of(path)), default=0) + 1
    backup = path.with_name(f"{path.name}{_BACKUP}{number:0{_BACKUP_DIGITS}}")
    write_atomically(backup, data)
    return backup


def _write(path: Path, data: bytes | None) -> None:
    path = path.resolve()
    if data is None:
        path.unlink()
    elif not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)
    elif _can_be_replaced(path):
        write_atomically(path, data, path.stat().st_mode & 0o777)
    else:
        with path.open("r+b") as file:
            file.write(data)
            file.truncate()
            os.fsync(file.fileno())


def _can_be_replaced(path: Path) -> bool:
    """False if a new file in its place would lose a hard link, a container's mount of it, or its owner."""
    file = path.stat()
    folder = path.parent.stat()
    is_like_its_folder = (file.st_dev, file.st_uid, file.st_gid) == (
        folder.st_dev,
        folder.st_uid,
        folder.st_gid,
    )
    return file.st_nlink == 1 and is_like_its_folder
