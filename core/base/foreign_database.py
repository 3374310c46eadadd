"""Reading another program's SQLite database without changing a byte, whether or not it has it open."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import FileStamp

T = TypeVar("T")

LOCK_WAIT_SECONDS = 2.0
_TRIES = 3


class UnreadableStore(CtxtopError):
    """A database that cannot be read, and what to do about it."""

    def __init__(self, path: Path, problem: str, remedy: str) -> None:
        super().__init__(f"{path} {problem}. {remedy}")
        self.path = path
        self.problem = problem
        self.remedy = remedy


def read(path: Path, work: Callable[[sqlite3.Connection], T]) -> T:
    """Run `work` on one consistent view of a database.

    The connection lasts for this call only. So any thread may call, a purged file is never read through an
    old handle, and the owner's shutdown never waits on us.

    Even a read-only connection leaves `-wal` and `-shm` files beside an idle database, and fails in a
    read-only folder. An idle one is therefore read as immutable, and read again if it did not stay idle.
    """
    path = path.resolve()
    for attempt in range(_TRIES):
        before = _stamp(path)
        idle = attempt < _TRIES - 1 and not _has_journal(path)
        try:
            result = _run(path, idle, work)
        except sqlite3.Error as error:
            if _undisturbed(path, before, idle):
                raise _explain(path, error) from error
        else:
            if _undisturbed(path, before, idle):
                return result
    raise UnreadableStore(path, "kept being replaced while it was read", "Try again.")


def _run(path: Path, idle: bool, work: Callable[[sqlite3.Connection], T]) -> T:
    address = f"{path.as_uri()}?mode=ro&immutable={idle:d}"
    with closing(sqlite3.connect(address, uri=True, timeout=LOCK_WAIT_SECONDS)) as connection:
        connection.text_factory = lambda raw: raw.decode(errors="replace")
        connection.execute("PRAGMA temp_store = MEMORY")
        connection.execute("BEGIN")
        return work(connection)


def _stamp(path: Path) -> FileStamp:
    try:
        stamp = FileStamp.of(path.stat())
    except FileNotFoundError:
        remedy = "context-mode deletes a store on a purge, and after 14 days without a write."
        raise UnreadableStore(path, "does not exist, or was deleted", remedy) from None
    if not path.is_file():
        raise UnreadableStore(
            path, "is not a database file", "Name a file from context-mode's content folder."
        )
    return stamp


def _has_journal(path: Path) -> bool:
    return os.path.exists(f"{path}-wal") or os.path.exists(f"{path}-journal")


def _undisturbed(path: Path, before: FileStamp, idle: bool) -> bool:
    after = _stamp(path)
    unwritten = (after.modified_ns, after.size) == (before.modified_ns, before.size)
    return after.inode == before.inode and (unwritten or not idle)


def _explain(path: Path, error: sqlite3.Error) -> UnreadableStore:
    name = getattr(error, "sqlite_errorname", "")
    message = str(error)
    if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return UnreadableStore(path, "is locked by another program", "Try again when that has finished.")
    if name.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_PERM", "SQLITE_IOERR")):
        return UnreadableStore(
            path, f"cannot be opened ({message})", "Check its permissions and its folder's."
        )
    if "no such module" in message or "no such tokenizer" in message:
        problem = f"needs FTS5 with trigrams, which this Python's SQLite {sqlite3.sqlite_version} lacks"
        return UnreadableStore(path, problem, "Use a Python with SQLite 3.34 or newer.")
    remedy = (
        "If it is context-mode's, keep a copy: its next search replaces a damaged store with an empty one."
    )
    return UnreadableStore(path, f"is corrupt or is not a SQLite database ({message})", remedy)
