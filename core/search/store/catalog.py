"""The stored sources: their names, their bytes, and how their files have fared since."""

import os
import sqlite3
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import zstandard

from ctxtop.core.base.decoding import Encoding
from ctxtop.core.search.engine import FileState, Source

PAGE_BYTES = 1 << 18
SHORT_DIGEST = 12


class SourceRow(NamedTuple):
    """A row of `sources`."""

    id: int
    label: str
    superseded: int
    sha256: str
    size: int
    lines: int
    codec: str
    newline: str
    indexed_at: float
    expires_at: float | None
    file_path: bytes | None
    file_stamp: str | None
    origin: str | None

    @property
    def name(self) -> str:
        """Its address. A bare label belongs to the newest content."""
        return self.pinned if self.superseded else self.label

    @property
    def pinned(self) -> str:
        """An address that means this content, whatever its label holds later."""
        return f"{self.label}@{self.sha256[:SHORT_DIGEST]}"

    @property
    def encoding(self) -> Encoding:
        return Encoding(self.codec, self.newline)

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= time.time()


def entries(db: sqlite3.Connection, where: str = "1", *values: object) -> list[SourceRow]:
    columns = ", ".join(SourceRow._fields)
    return [
        *map(SourceRow._make, db.execute(f"SELECT {columns} FROM sources WHERE {where} ORDER BY id", values))
    ]


def named(db: sqlite3.Connection, name: str) -> list[SourceRow]:
    """The versions that a label, a `label@digest` or a file's path stands for, the current one last."""
    found = entries(db, "label = ?", storable(name))
    label, _, digest = storable(name).rpartition("@")
    if not found and len(digest) >= 6:
        found = [entry for entry in entries(db, "label = ?", label) if entry.sha256.startswith(digest)]
    if not found and name and "\0" not in name:
        found = entries(db, "file_path = ?", os.fsencode(os.path.realpath(name)))
    return sorted(found, key=lambda entry: not entry.superseded)


def storable(text: str) -> str:
    """File names and arguments can hold bytes that are not UTF-8, which SQLite refuses."""
    return text.encode(errors="backslashreplace").decode()


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)


def describe(db: sqlite3.Connection, entry: SourceRow) -> Source:
    chunks, largest = db.execute(
        "SELECT count(*), coalesce(max(stop - start), 0) FROM chunks WHERE source = ?", (entry.id,)
    ).fetchone()
    return Source(
        label=entry.name,
        size=entry.size,
        chunks=chunks,
        largest_chunk=largest,
        indexed_at=moment(entry.indexed_at),
        expires_at=None if entry.expires_at is None else moment(entry.expires_at),
        file_path=storable(os.fsdecode(entry.file_path)) if entry.file_path else None,
        sha256=entry.sha256,
        lines=entry.lines,
        origin=entry.origin,
        superseded=bool(entry.superseded),
    )


def stored_bytes(db: sqlite3.Connection, source: int, start: int, end: int) -> Iterator[bytes]:
    pages = db.execute(
        "SELECT start, data FROM pages WHERE source = ? AND start > ? AND start < ? ORDER BY start",
        (source, start - PAGE_BYTES, end),
    )
    for offset, data in pages:
        yield zstandard.decompress(data)[max(start - offset, 0) : end - offset]


def stamp(status: os.stat_result) -> str | None:
    """Changes whenever the file does. None for a file so new that a second write could share its time."""
    if abs(time.time_ns() - status.st_ctime_ns) < 20_000_000:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def file_state(entry: SourceRow) -> FileState:
    if entry.file_path is None:
        return "no_file"
    try:
        status = os.stat(entry.file_path)
        if entry.file_stamp and entry.file_stamp == stamp(status):
            return "unchanged"
        if status.st_size != entry.size or not os.path.isfile(entry.file_path):
            return "changed"
        import hashlib

        with open(entry.file_path, "rb") as file:
            return (
                "unchanged" if hashlib.file_digest(file, "sha256").hexdigest() == entry.sha256 else "changed"
            )
    except OSError:
        return "gone"
