"""The store's SQLite file: its schema, its transactions, and its failures in plain words."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import zstandard

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import Job

APPLICATION_ID = int.from_bytes(b"ctxt")
LONGEST_WAIT = 600

# Contentless, since `blocks` has the text. Its rows cannot be deleted, so a purge builds it anew.
CREATE_WORDS = "CREATE VIRTUAL TABLE words USING fts4(content='', text, tokenize=simple)"

# Ordered steps. `user_version` counts those that a store has had.
MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        f"PRAGMA application_id = {APPLICATION_ID}",
        """CREATE TABLE sources (
            id INTEGER PRIMARY KEY AUTOINCREMENT, label TEXT NOT NULL, superseded INTEGER NOT NULL DEFAULT 0,
            sha256 TEXT, size INTEGER, lines INTEGER, codec TEXT NOT NULL, newline TEXT NOT NULL,
            indexed_at REAL NOT NULL, expires_at REAL, file_path BLOB, file_stamp TEXT, origin TEXT)""",
        "CREATE INDEX sources_by_label ON sources (label)",
        # The exact bytes, compressed.
        "CREATE TABLE pages (source INTEGER NOT NULL, start INTEGER NOT NULL, data BLOB NOT NULL)",
        "CREATE INDEX pages_by_source ON pages (source, start)",
        """CREATE TABLE chunks (
            id INTEGER PRIMARY KEY, source INTEGER NOT NULL, start INTEGER NOT NULL, stop INTEGER NOT NULL,
            line INTEGER NOT NULL, title TEXT NOT NULL)""",
        "CREATE INDEX chunks_by_source ON chunks (source)",
        # The folded text of `count` chunks, from chunk `id` on, compressed together for quick scans.
        # Its vocabulary, which is far smaller, lets a scan pass over most blocks.
        """CREATE TABLE blocks (
            id INTEGER PRIMARY KEY, count INTEGER NOT NULL, source INTEGER NOT NULL,
            vocabulary BLOB NOT NULL, data BLOB NOT NULL)""",
        "CREATE INDEX blocks_by_source ON blocks (source, count)",
        CREATE_WORDS,
        # A row for each purge whose deleted bytes may still be in the file.
        "CREATE TABLE unscrubbed (id INTEGER PRIMARY KEY AUTOINCREMENT)",
    ),
)

CHUNK_SEPARATOR = b"\xff"  # Never part of UTF-8.


def unpack(block: bytes) -> list[bytes]:
    return zstandard.decompress(block).split(CHUNK_SEPARATOR)


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """One snapshot. A store that does not exist reads as an empty one, and is not created."""
    if path.exists():
        with connected(path) as db:
            version = _version(db, path)
            if version:
                if version < len(MIGRATIONS):
                    with writing(path, Job()):
                        pass
                db.execute("BEGIN")
                yield db
                return
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        _migrate(db, 0)
        yield db


@contextmanager
def writing(path: Path, job: Job) -> Iterator[sqlite3.Connection]:
    """One transaction: all of it is on disk when the block ends, or none of it."""
    for folder in reversed(path.parents[:3]):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():  # Closing any handle to an open database would drop this process's locks on it.
        _create(path)
    with connected(path) as db:
        if not _version(db, path):
            db.execute("PRAGMA page_size = 8192")
            when_free(db, "PRAGMA journal_mode = WAL", job)
        # A purge rewrites the whole file, so zeroing freed pages on the way would only cost time.
        db.execute("PRAGMA secure_delete = OFF")
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA cache_size = -32000")
        when_free(db, "BEGIN IMMEDIATE", job)
        _migrate(db, _version(db, path))
        yield db
        job.check()
        db.execute("COMMIT")


def _create(path: Path) -> None:
    """SQLite gives its side files the mode of this one. The link fails if another writer came first."""
    import tempfile

    handle, scratch = tempfile.mkstemp(dir=path.parent)
    os.close(handle)
    try:
        with suppress(FileExistsError):
            os.link(scratch, path)
    finally:
        os.unlink(scratch)


@contextmanager
def connected(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        address = f"{path.absolute().as_uri()}?mode=rw"
        with closing(sqlite3.connect(address, uri=True, isolation_level=None, timeout=30)) as db:
            yield db
    except zstandard.ZstdError as error:
        raise damaged(path, str(error)) from error
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_FULL:
            raise CtxtopError(f"The disk that holds {path.parent} is full.") from error
        if code == sqlite3.SQLITE_IOERR:
            raise CtxtopError(f"Could not read or write {path}. Is the disk full?") from error
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
            raise CtxtopError(f"Could not use the store {path}: {error}.") from error
        raise damaged(path, str(error) if code else "unreadable row") from error


def damaged(path: Path, detail: str) -> CtxtopError:
    return CtxtopError(
        f"The store {path} is corrupt ({detail}) and was left as it is. "
        "To start again, move or delete its folder."
    )


def when_free(db: sqlite3.Connection, statement: str, job: Job) -> None:
    """Wait for other writers in short turns, so that Ctrl-C and cancelling still work."""
    deadline = time.monotonic() + LONGEST_WAIT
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


def _migrate(db: sqlite3.Connection, version: int) -> None:
    for number, statements in enumerate(MIGRATIONS[version:], version + 1):
        for statement in statements:
            db.execute(statement)
        db.execute(f"PRAGMA user_version = {number}")
