"""The store's SQLite file: its connections, its transactions, and its failures in plain words."""

import os
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import zstandard

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import Job
from ctxtop.core.base.private_files import make_private_folder
from ctxtop.core.search.store.schema import APPLICATION_ID, MIGRATIONS, migrate

LONGEST_WAIT = 600  # Seconds, for another writer.
LARGE_CACHE = "PRAGMA cache_size = -32000"  # 32 MB.
_CANNOT_WRITE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)


class Unwritable(CtxtopError):
    """The store is sound, but it is read-only, its disk is full, or another writer holds it."""


class DiskFull(Unwritable):
    pass


@contextmanager
def reading(path: Path, *, upgrade: bool = True) -> Iterator[sqlite3.Connection]:
    """One snapshot, in the current schema. A store that does not exist reads as empty, and is not created.

    An older store is upgraded. If it cannot be written to, a copy in memory is upgraded instead.
    Without `upgrade` it is read as it is.
    """
    with _in_plain_words(path), closing(_open_to_read(path) if path.exists() else _in_memory()) as db:
        version = _version(db, path)
        if upgrade and 0 < version < len(MIGRATIONS):
            with suppress(Unwritable), writing(path, Job()):
                pass
            version = _version(db, path)
        if version >= (len(MIGRATIONS) if upgrade else 1):
            _begin_reading(db)
            yield db
            return
        with closing(_in_memory()) as copy:
            db.backup(copy)
            _begin_reading(copy)
            migrate(copy, _version(copy, path), Job())
            yield copy


@contextmanager
def writing(path: Path, job: Job, patience: float = LONGEST_WAIT) -> Iterator[sqlite3.Connection]:
    """One transaction: all of it is on disk when the block ends, or none of it."""
    if not path.exists():
        _create(path)
    with connected(path) as db:
        if not _version(db, path):
            db.execute("PRAGMA page_size = 8192")
            when_free(db, "PRAGMA journal_mode = WAL", job, patience)
        # A purge rewrites the whole file, so zeroing freed pages on the way would only cost time.
        db.execute("PRAGMA secure_delete = OFF")
        db.execute("PRAGMA synchronous = FULL")
        db.execute(LARGE_CACHE)
        when_free(db, "BEGIN IMMEDIATE", job, patience)
        migrate(db, _version(db, path), job)
        yield db
        job.check()
        db.execute("COMMIT")


@contextmanager
def connected(path: Path) -> Iterator[sqlite3.Connection]:
    """A connection that can write, outside any transaction."""
    with _in_plain_words(path), closing(_connect(path, "mode=rw")) as db:
        yield db


def _create(path: Path) -> None:
    """Makes an empty, private file. SQLite gives its side files the same mode.

    SQLite opens it, because closing a handle of our own would drop another thread's locks on it.
    """
    make_private_folder(path.parent)
    with _in_plain_words(path):
        _connect(path, "mode=rwc").close()
    with suppress(PermissionError):  # Some file systems have no modes.
        path.chmod(0o600)


def _connect(path: Path, options: str) -> sqlite3.Connection:
    return sqlite3.connect(
        f"{path.absolute().as_uri()}?{options}", uri=True, isolation_level=None, timeout=30
    )


def _in_memory() -> sqlite3.Connection:
    return sqlite3.connect(":memory:", isolation_level=None)


def _begin_reading(db: sqlite3.Connection) -> None:
    db.execute("PRAGMA temp_store = MEMORY")
    db.execute("BEGIN")


def _open_to_read(path: Path) -> sqlite3.Connection:
    """Readers share a side file with writers. Where that cannot be made, nobody can write either."""
    try:
        db = _connect(path, "mode=rw")
        try:
            db.execute("PRAGMA user_version")
        except sqlite3.Error:
            db.close()
            raise
        return db
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF not in _CANNOT_WRITE:
            raise
    log = f"{path}-wal"
    if not (os.path.exists(log) and os.path.getsize(log)):
        return _connect(path, "immutable=1")
    # The log holds committed changes. In this locking mode SQLite reads it without the side file.
    db = _connect(path, f"mode=ro&vfs={'win32' if sys.platform == 'win32' else 'unix'}-none")
    db.execute("PRAGMA locking_mode = EXCLUSIVE")
    return db


@contextmanager
def _in_plain_words(path: Path) -> Iterator[None]:
    try:
        yield
    except zstandard.ZstdError as error:
        raise damaged(path, str(error)) from error
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_FULL:
            raise DiskFull(f"The disk that holds {path.parent} is full.") from error
        if code == sqlite3.SQLITE_IOERR:
            raise DiskFull(f"Could not read or write {path}. Is the disk full?") from error
        if code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
            raise Unwritable(
                f"The store {path} is read-only, or cannot be opened. Nothing was changed."
            ) from error
        if code == sqlite3.SQLITE_BUSY:
            raise Unwritable(f"Could not use the store {path}: {error}.") from error
        raise damaged(path, str(error) if code else "unreadable row") from error


def damaged(path: Path, detail: str) -> CtxtopError:
    return CtxtopError(
        f"The store {path} is corrupt ({detail}) and was left as it is. "
        "To start again, move or delete its folder."
    )


def structural_problems(db: sqlite3.Connection, check: str) -> list[str]:
    """What `integrity_check` or `quick_check` finds.

    Table by table: from 3.44 on, SQLite would also look for the text that the full-text index does not keep.
    """
    tables = db.execute("SELECT name FROM main.sqlite_master WHERE type = 'table' AND rootpage").fetchall()
    lines = (line for (table,) in tables for (line,) in db.execute(f"PRAGMA main.{check}('{table}')"))
    return [line for line in lines if line != "ok"]


def when_free(db: sqlite3.Connection, statement: str, job: Job, patience: float = LONGEST_WAIT) -> None:
    """Waits for other writers in short turns, so that Ctrl-C and cancelling still work."""
    deadline = time.monotonic() + patience
    db.execute("PRAGMA busy_timeout = 100")
    while True:
        try:
            db.execute(statement)
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        job.step("Waiting for another writer")
        time.sleep(0.01)
    db.execute("PRAGMA busy_timeout = 30000")


def _version(db: sqlite3.Connection, path: Path) -> int:
    version, application, tables = db.execute(
        "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master) "
        "FROM pragma_user_version, pragma_application_id"
    ).fetchone()
    if tables and application != APPLICATION_ID:
        raise CtxtopError(f"{path} is not a ctxtop store, and was left as it is.")
    if version > len(MIGRATIONS):
        raise CtxtopError(
            f"The store {path} was written by a newer ctxtop (schema version {version}; this one reads "
            f"up to {len(MIGRATIONS)}). Upgrade ctxtop to use it."
        )
    return int(version)
