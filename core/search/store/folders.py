"""The folders that were indexed, and the deleted files that a search must leave out.

A search takes in the new files of a folder that is watched. Past its deadline a folder is only remembered,
so that a miss can name it.
"""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.search.store import catalog
from ctxtop.core.search.store.catalog import SourceRow, Terms

_INDEXED_PATHS = (
    "SELECT file_path FROM main.sources WHERE file_path NOT NULL UNION ALL SELECT path FROM folders"
)
_IN_FOLDER = "(path = ? OR (path > ? AND path < ?))"


class Folder(NamedTuple):
    """A row of `folders`."""

    path: bytes
    prefix: str
    stamp: str | None
    expires_at: float | None
    codec: str | None
    shared: int  # Its new files are shared too.


def watched(db: sqlite3.Connection) -> list[Folder]:
    rows = db.execute("SELECT * FROM folders WHERE expires_at IS NULL OR expires_at > ?", (time.time(),))
    return [*map(Folder._make, rows)]


def unwatched(db: sqlite3.Connection) -> list[Folder]:
    """The folders that are past their deadline under every prefix."""
    query = """SELECT * FROM folders
        WHERE path NOT IN (SELECT path FROM folders WHERE expires_at IS NULL OR expires_at > ?)"""
    return [*map(Folder._make, db.execute(query, (time.time(),)))]


def watch(db: sqlite3.Connection, stamps: Mapping[Path, str | None], prefix: str, terms: Terms) -> None:
    """Records folders as they were seen. Without a deadline or a codec, each keeps the one that it had."""
    prefix = catalog.storable(prefix)
    db.executemany(
        """INSERT INTO folders VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (path, prefix) DO UPDATE SET
        stamp = excluded.stamp, codec = coalesce(excluded.codec, codec),
        expires_at = coalesce(excluded.expires_at, CASE WHEN expires_at > ? THEN expires_at END)""",
        [
            (bytes(path), prefix, stamp, terms.expires_at, terms.codec, terms.shared, time.time())
            for path, stamp in stamps.items()
        ],
    )


def note_links(db: sqlite3.Connection, paths: Iterable[str | os.PathLike[str]]) -> None:
    """Records where those of the paths lead that go through a symbolic link."""
    pairs = ((os.path.abspath(path), os.path.realpath(path)) for path in paths)
    links = [(os.fsencode(path), os.fsencode(target)) for path, target in pairs if path != target]
    db.executemany("INSERT OR REPLACE INTO links VALUES (?, ?)", links)


def moved_links(db: sqlite3.Connection) -> Iterator[tuple[Path, Path]]:
    """The links that have come to lead to something that is not indexed, each with that."""
    for path, before in db.execute("SELECT path, target FROM links").fetchall():
        if (target := os.path.realpath(path)) != before and os.path.exists(target):
            query = f"SELECT ? IN ({_INDEXED_PATHS})"
            if not db.execute(query, (target,)).fetchone()[0]:
                yield Path(os.fsdecode(path)), Path(os.fsdecode(target))


def is_purged(db: sqlite3.Connection, path: bytes) -> bool:
    return any(
        db.execute("SELECT 1 FROM purged_files WHERE digest = ?", row).fetchone() for row in _digests([path])
    )


def covers(db: sqlite3.Connection, file: Path) -> bool:
    """Whether a folder above a file is watched."""
    query = "SELECT 1 FROM folders WHERE path = ? AND (expires_at IS NULL OR expires_at > ?)"
    return any(db.execute(query, (bytes(folder), time.time())).fetchone() for folder in file.parents)


def readmit(db: sqlite3.Connection, paths: Iterable[Path]) -> None:
    """For files that are indexed again after a purge."""
    if db.execute("SELECT 1 FROM purged_files").fetchone():
        db.executemany("DELETE FROM purged_files WHERE digest = ?", _digests(map(bytes, paths)))


def forget_all(db: sqlite3.Connection) -> None:
    for table in ("folders", "links", "purged_files"):
        db.execute(f"DELETE FROM {table}")


def leave_out(db: sqlite3.Connection, deleted: Iterable[SourceRow], forget: Iterable[bytes]) -> None:
    """Keeps deleted files from coming back, and stops watching an indexed folder that has none left.

    Only digests of their paths are kept, since a name can tell as much as a text. For the same
    reason, no trace stays of an unwatched folder that is gone, or is in a folder to `forget`.
    """
    paths = {entry.file_path for entry in deleted if entry.file_path}
    known = {folder.path for folder in watched(db)}
    for top in (path for path in known if (parent := os.path.dirname(path)) == path or parent not in known):
        span = catalog.paths_under(top)
        has_files = db.execute("SELECT 1 FROM sources WHERE file_path > ? AND file_path < ?", span).fetchone()
        if not has_files and any(span[0] < path < span[1] for path in paths):
            db.execute(f"UPDATE folders SET expires_at = 0 WHERE {_IN_FOLDER}", (top, *span))
    gone = [folder.path for folder in unwatched(db) if not os.path.isdir(folder.path)]
    for top in (*gone, *forget):
        values = (time.time(), top, *catalog.paths_under(top))
        db.execute(f"DELETE FROM folders WHERE expires_at <= ? AND {_IN_FOLDER}", values)
    db.execute(f"DELETE FROM links WHERE target NOT IN ({_INDEXED_PATHS})")
    if db.execute("SELECT 1 FROM folders").fetchone():
        mark_purged(db, paths)
    else:
        db.execute("DELETE FROM purged_files")


def mark_purged(db: sqlite3.Connection, paths: Iterable[bytes]) -> None:
    db.executemany("INSERT OR IGNORE INTO purged_files VALUES (?)", _digests(paths))


def _digests(paths: Iterable[bytes]) -> Iterator[tuple[bytes]]:
    """Rows that know each file by its path, and by what stays the same when it is renamed."""
    for path in paths:
        names = [path]
        with suppress(OSError):  # An inode alone would not do, as a new file may be given a deleted one's.
            status = os.stat(path)
            names.append(b"%d %d %d" % (status.st_ino, status.st_size, status.st_mtime_ns))
        yield from ((sha256(name).digest()[:16],) for name in names)
