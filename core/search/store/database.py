"""The store's SQLite file: its connections, its transactions, and its failures in plain words."""

import os
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import zstandard

from ctxtop.core.base.decoding import detect
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import Job
from ctxtop.core.base.private_files import make_private_folder
from ctxtop.core.search.store import catalog, exclusions, passages

# The store's tables, as the ordered steps that make them. `user_version` counts those that it has had.

APPLICATION_ID = int.from_bytes(b"ctxt")


def _create_sources(db: sqlite3.Connection, job: Job) -> None:
    for statement in (
        f"PRAGMA application_id = {APPLICATION_ID}",
        """CREATE TABLE sources (
            id INTEGER PRIMARY KEY AUTOINCREMENT, label TEXT NOT NULL, superseded INTEGER NOT NULL DEFAULT 0,
            sha256 TEXT, size INTEGER, lines INTEGER, codec TEXT NOT NULL, newline TEXT NOT NULL,
            indexed_at REAL NOT NULL, expires_at REAL, file_path BLOB, file_stamp TEXT, origin TEXT)""",
        "CREATE INDEX sources_by_label ON sources (label)",
        # The exact bytes, compressed.
        "CREATE TABLE pages (source INTEGER NOT NULL, start INTEGER NOT NULL, data BLOB NOT NULL)",
        "CREATE INDEX pages_by_source ON pages (source, start)",
        # A row for each purge whose deleted bytes may still be in the file.
        "CREATE TABLE unscrubbed (id INTEGER PRIMARY KEY AUTOINCREMENT)",
    ):
        db.execute(statement)


def _add_audiences_and_folders(db: sqlite3.Connection, job: Job) -> None:
    """Also makes the search tables anew from the stored bytes, which it does not touch."""
    for statement in (
        "ALTER TABLE sources ADD audience TEXT",
        "ALTER TABLE sources ADD disposable INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE sources ADD codec_basis TEXT NOT NULL DEFAULT 'certain'",
        "CREATE INDEX sources_by_file ON sources (file_path)",
        "CREATE INDEX sources_by_deadline ON sources (expires_at) WHERE expires_at IS NOT NULL",
        "CREATE INDEX sources_by_audience ON sources (audience) WHERE audience IS NOT NULL",
        "CREATE INDEX sources_guessed ON sources (id) WHERE codec_basis = 'guessed'",
        # Every folder that was walked, so that a search can take in its new files. `prefix` goes before
        # their labels, and `stamp` is NULL while the folder needs another look.
        """CREATE TABLE folders (
            path BLOB NOT NULL, prefix TEXT NOT NULL, stamp TEXT, expires_at REAL, codec TEXT,
            PRIMARY KEY (path, prefix))""",
        # Paths that were indexed through a symbolic link, and where they led then.
        "CREATE TABLE links (path BLOB PRIMARY KEY, target BLOB NOT NULL) WITHOUT ROWID",
        # Digests of the paths of purged files, which their folder must not bring back.
        "CREATE TABLE purged_files (digest BLOB PRIMARY KEY) WITHOUT ROWID",
        "CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID",
        *(f"DROP TABLE IF EXISTS {table}" for table in ("words", "blocks", "chunks")),
        *passages.TABLES,
    ):
        db.execute(statement)
    rows = db.execute(
        """SELECT id, label, superseded, sha256, size, lines, codec, newline, indexed_at, expires_at,
        file_path, file_stamp, origin, audience, disposable, codec_basis FROM sources ORDER BY id"""
    )
    entries = [catalog.SourceRow(*row) for row in rows]
    writer = passages.Passages(db)
    for done, entry in enumerate(entries):
        job.step("Upgrading the store", done, len(entries))
        with suppress(zstandard.ZstdError):  # `Store.check` reports it, and the rest must still open.
            _index_again(db, writer, entry)
    writer.flush()


def _index_again(db: sqlite3.Connection, writer: passages.Passages, entry: catalog.SourceRow) -> None:
    """The encoding is judged again too, since schema 1 knew few."""
    detected = detect(catalog.stored_bytes(db, entry.id, 0, entry.size))
    encoding, guessed = detected or (entry.encoding, False)
    db.execute(
        "UPDATE sources SET codec = ?, newline = ?, codec_basis = ? WHERE id = ?",
        (*encoding, "guessed" if guessed else "certain", entry.id),
    )
    entry = entry._replace(codec=encoding.codec, newline=encoding.newline)
    writer.add_whole(entry.id, entry, catalog.stored_bytes(db, entry.id, 0, entry.size))


def _add_sharing_and_exclusions(db: sqlite3.Connection, job: Job) -> None:
    """Every source starts out private. One that was stored for a session still goes back to that session."""
    for statement in (
        "ALTER TABLE sources ADD shared INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE folders ADD shared INTEGER NOT NULL DEFAULT 0",  # Its new files are shared too.
        # The paths that a stored command named, joined by NULs.
        "ALTER TABLE sources ADD named_files BLOB",
        "UPDATE sources SET audience = NULL WHERE audience = ''",
        # The files that an agent's session indexed through its own approval prompt.
        """CREATE TABLE approvals (source INTEGER NOT NULL, session TEXT NOT NULL,
            PRIMARY KEY (source, session)) WITHOUT ROWID""",
        # The sources that hold a private key.
        "CREATE TABLE IF NOT EXISTS private_keys (source INTEGER PRIMARY KEY)",
        # Each path that was indexed by name, with digests of the ignore rules that this set aside.
        "CREATE TABLE named_paths (path BLOB PRIMARY KEY, rules TEXT NOT NULL) WITHOUT ROWID",
        # Digests of purged texts, which a copy must not bring back.
        """CREATE TABLE purged_texts (bucket INTEGER, size INTEGER, digest BLOB,
            PRIMARY KEY (bucket, size, digest)) WITHOUT ROWID""",
        # Files that a search leaves out, with the reason. `stamp` shows when that may no longer hold.
        "CREATE TABLE left_out (path BLOB PRIMARY KEY, reason TEXT NOT NULL, stamp TEXT) WITHOUT ROWID",
        "UPDATE folders SET stamp = NULL",
    ):
        db.execute(statement)
    exclusions.name_indexed_paths(db)
    passages.find_private_keys(db)
    _record_named_files(db)


def _record_named_files(db: sqlite3.Connection) -> None:
    """Works out from each stored command's origin which files it named."""
    commands = catalog.entries(db, "origin LIKE ?", f"{catalog.COMMAND_ORIGIN}%")
    if not commands:
        return
    from ctxtop.core.agents.install.integration import (
        named_files,  # A search with no store makes an empty one.
    )

    project = Path(os.fsdecode(catalog.fact(db, "project") or b""))
    for entry in commands:
        command = (entry.origin or "").removeprefix(catalog.COMMAND_ORIGIN)
        catalog.set_named_files(db, entry.id, named_files(command, project))


MIGRATIONS: tuple[Callable[[sqlite3.Connection, Job], None], ...] = (
    _create_sources,
    _add_audiences_and_folders,
    _add_sharing_and_exclusions,
)


def migrate(db: sqlite3.Connection, version: int, job: Job) -> None:
    """Brings a store up from `version`, inside the caller's transaction."""
    for number, step in enumerate(MIGRATIONS[version:], version + 1):
        step(db, job)
        db.execute(f"PRAGMA user_version = {number}")


# Connections and transactions.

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
