"""What was purged, so that a watched folder does not bring it back until the person indexes it again.

Only digests are kept, since a name can tell as much as a text.
"""

import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.search.store.catalog import SourceRow

REASON = "purged text"

_SHORTEST_TEXT = 6  # In bytes. Unrelated files start with anything shorter, such as `{}` or `---`.
_BUCKET_BYTES = 64  # Texts are filed by a checksum of their start, so that most files need no hashing.
_SHORT_BUCKET = -1  # For the texts that are shorter than that.


class PurgedText(NamedTuple):
    """A row of `purged_texts`."""

    bucket: int
    size: int
    digest: bytes


def has_path(db: sqlite3.Connection, path: bytes) -> bool:
    """Whether a file or folder was purged, under this name or one that it had before."""
    query = "SELECT 1 FROM purged_files WHERE digest = ?"
    return any(db.execute(query, row).fetchone() for row in _path_rows([path]))


def covers(db: sqlite3.Connection, file: Path) -> bool:
    """Whether a file was purged, or a folder above it."""
    return any(has_path(db, bytes(path)) for path in (file, *file.parents))


def add_paths(db: sqlite3.Connection, paths: Iterable[bytes]) -> None:
    db.executemany("INSERT OR IGNORE INTO purged_files VALUES (?)", _path_rows(paths))


def remove_paths(db: sqlite3.Connection, paths: Iterable[Path]) -> None:
    if db.execute("SELECT 1 FROM purged_files").fetchone():
        db.executemany("DELETE FROM purged_files WHERE digest = ?", _path_rows(map(bytes, paths)))


def add_text(db: sqlite3.Connection, source: SourceRow, first_page: bytes) -> None:
    if source.size >= _SHORTEST_TEXT:
        text = PurgedText(_bucket(first_page), source.size, _disguised(bytes.fromhex(source.sha256)))
        db.execute("INSERT OR IGNORE INTO purged_texts VALUES (?, ?, ?)", text)


def remove_texts(db: sqlite3.Connection, texts: Iterable[PurgedText]) -> None:
    db.executemany("DELETE FROM purged_texts WHERE (bucket, size, digest) = (?, ?, ?)", texts)


def texts_at_start(db: sqlite3.Connection, pages: Iterator[bytes]) -> set[PurgedText]:
    """The purged texts that some bytes start with. A log may have grown before it was copied."""
    head = next(pages, b"")
    query = "SELECT DISTINCT size, bucket FROM purged_texts WHERE bucket IN (?, ?) ORDER BY size DESC"
    candidates = db.execute(query, (_SHORT_BUCKET, _bucket(head))).fetchall()
    found = set()
    digest = sha256()
    offset = 0
    for page in chain([head], pages):
        while candidates and candidates[-1][0] <= offset + len(page):
            size, bucket = candidates.pop()
            start = digest.copy()
            start.update(page[: size - offset])
            found.add(PurgedText(bucket, size, _disguised(start.digest())))
        if not candidates:
            break
        digest.update(page)
        offset += len(page)
    query = "SELECT 1 FROM purged_texts WHERE (bucket, size, digest) = (?, ?, ?)"
    return {text for text in found if db.execute(query, text).fetchone()}


def copy_texts(source: sqlite3.Connection, target: sqlite3.Connection) -> None:
    rows = source.execute("SELECT * FROM purged_texts")
    target.executemany("INSERT OR IGNORE INTO purged_texts VALUES (?, ?, ?)", rows)


def forget_all(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM purged_files")
    db.execute("DELETE FROM purged_texts")


def _bucket(head: bytes) -> int:
    return zlib.crc32(head[:_BUCKET_BYTES]) & 0xFFFF if len(head) >= _BUCKET_BYTES else _SHORT_BUCKET


def _disguised(secret: bytes) -> bytes:
    """A purge removes a source's own digest too, so even that is kept only as a digest."""
    return sha256(secret).digest()[:16]


def _path_rows(paths: Iterable[bytes]) -> Iterator[tuple[bytes]]:
    """Rows that know each file by its path, and by what stays the same when it is renamed."""
    for path in paths:
        yield (_disguised(path),)
        with suppress(OSError):  # An inode alone would not do, as a new file may be given a deleted one's.
            status = os.stat(path)
            yield (_disguised(b"%d %d %d" % (status.st_ino, status.st_size, status.st_mtime_ns)),)
