"""The store's tables, as the ordered steps that make them. `user_version` counts those that it has had."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import suppress

import zstandard

from ctxtop.core.base.decoding import detect
from ctxtop.core.base.jobs import Job
from ctxtop.core.search.store import catalog, passages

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
    entries, writer = catalog.entries(db), passages.Passages(db)
    for done, entry in enumerate(entries):
        job.step("Upgrading the store", done, len(entries))
        if _could_be_from_first_hook(entry):
            db.execute("UPDATE sources SET audience = ? WHERE id = ?", (catalog.OWNER_ONLY, entry.id))
        with suppress(zstandard.ZstdError):  # `Store.check` reports it, and the rest must still open.
            _index_again(db, writer, entry)
    writer.flush()
    _remember_likely_folders(db, entries)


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


def _remember_likely_folders(db: sqlite3.Connection, entries: list[catalog.SourceRow]) -> None:
    """They are only a guess, so they are past their deadline: a miss names them, and nothing is taken in."""
    from ctxtop.core.search.store.likely_folders import likely_folders  # Only an upgrade needs it.

    rows = [(bytes(folder),) for folder in likely_folders(entries)]
    db.executemany("INSERT INTO folders VALUES (?, '', NULL, 0, NULL)", rows)


def _could_be_from_first_hook(entry: catalog.SourceRow) -> bool:
    """Whether the hook of version 0.1.0 could have stored a source. Schema 1 does not say who did.

    It stored tool results, with the transcript as their origin, and files of 20,000 bytes or more under
    their own path. It never set a deadline.
    """
    if entry.expires_at is not None:
        return False
    if entry.file_path is None:
        return entry.origin is not None and not entry.origin.startswith("the command ")
    path = catalog.label_text(os.fsdecode(entry.file_path).replace(os.sep, "/"))
    return entry.size >= 20_000 and (path == entry.label or path.endswith(f"/{entry.label}"))


MIGRATIONS: tuple[Callable[[sqlite3.Connection, Job], None], ...] = (
    _create_sources,
    _add_audiences_and_folders,
)


def migrate(db: sqlite3.Connection, version: int, job: Job) -> None:
    """Brings a store up from `version`, inside the caller's transaction."""
    for number, step in enumerate(MIGRATIONS[version:], version + 1):
        step(db, job)
        db.execute(f"PRAGMA user_version = {number}")
