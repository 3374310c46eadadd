"""The store's tables, as the ordered steps that make them. `user_version` counts those that it has had."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import zstandard

from ctxtop.core.base.decoding import detect
from ctxtop.core.base.jobs import Job
from ctxtop.core.search.store import catalog, exclusions, passages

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
    from ctxtop.core.agents.path_rules import named_files  # A search with no store makes an empty one.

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
