"""The folders that were indexed, and the symbolic links that paths were indexed through.

A search takes in the new files of a folder that is watched. Past its deadline a folder is only remembered,
so that a miss can name it.
"""

import os
import sqlite3
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.search.store import catalog, purged
from ctxtop.core.search.store.catalog import Terms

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
    """Whether a file stays out because it was purged, or a folder above it was."""
    return purged.covers(db, Path(os.fsdecode(path)))


def covers(db: sqlite3.Connection, file: Path) -> bool:
    """Whether a folder above a file is watched."""
    query = "SELECT 1 FROM folders WHERE path = ? AND (expires_at IS NULL OR expires_at > ?)"
    return any(db.execute(query, (bytes(folder), time.time())).fetchone() for folder in file.parents)


def forget_all(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM folders")
    db.execute("DELETE FROM links")


def forget(db: sqlite3.Connection, top: bytes) -> bool:
    """Removes every record of a folder and of those below it. Says whether there was one."""
    deleted = db.execute(f"DELETE FROM folders WHERE {_IN_FOLDER}", (top, *catalog.paths_under(top)))
    return deleted.rowcount > 0


def stop_watching_emptied(db: sqlite3.Connection, deleted_files: Collection[bytes]) -> None:
    """Stops watching each indexed folder that has just lost its last file."""
    paths = {folder.path for folder in watched(db)}
    tops = [path for path in paths if os.path.dirname(path) == path or os.path.dirname(path) not in paths]
    for top in tops:
        low, high = catalog.paths_under(top)
        files = db.execute("SELECT 1 FROM sources WHERE file_path > ? AND file_path < ?", (low, high))
        if not files.fetchone() and any(low < path < high for path in deleted_files):
            db.execute(f"UPDATE folders SET expires_at = 0 WHERE {_IN_FOLDER}", (top, low, high))


def forget_unused(db: sqlite3.Connection) -> None:
    """Removes the unwatched folders that are gone, and the links that lead to nothing indexed."""
    gone = [(folder.path,) for folder in unwatched(db) if not os.path.isdir(folder.path)]
    db.executemany("DELETE FROM folders WHERE path = ?", gone)
    db.execute(f"DELETE FROM links WHERE target NOT IN ({_INDEXED_PATHS})")
