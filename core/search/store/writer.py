"""Writes one source into an open transaction, a page at a time."""

import hashlib
import sqlite3
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, dropwhile, islice
from typing import BinaryIO, Literal

import zstandard

from ctxtop.core.base.decoding import Encoding, fold, indexed_form, vocabulary
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import Job
from ctxtop.core.search.engine import Source
from ctxtop.core.search.store import catalog
from ctxtop.core.search.store.catalog import PAGE_BYTES, SourceRow
from ctxtop.core.search.store.chunker import Chunk, split
from ctxtop.core.search.store.database import CHUNK_SEPARATOR, unpack

MAX_SOURCE_BYTES = 8 * 10**9
MAX_LABEL = 1000
CHUNKS_PER_BLOCK = 64

# `grown`: the earlier content is the start of the new. `replaced`: it was kept as an earlier version.
Outcome = Literal["new", "unchanged", "grown", "replaced"]


@dataclass(frozen=True, slots=True)
class Indexed:
    source: Source
    outcome: Outcome
    earlier: str | None = None  # The address of the content that had this label before.


@dataclass(frozen=True, slots=True)
class Incoming:
    label: str
    file: BinaryIO
    size: int
    encoding: Encoding
    headings: bool
    file_path: bytes | None = None
    file_stamp: str | None = None
    origin: str | None = None


class Writer:
    def __init__(self, db: sqlite3.Connection, job: Job, total: int | None, keep: float | None) -> None:
        self._db, self._job, self._total, self._done = db, job, total, 0
        self._expires_at = None if keep is None else time.time() + keep
        self._compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
        # The full-text index still lists the chunks that a grown file replaced, so ids are never reused.
        self._next_chunk: int = db.execute("SELECT coalesce(max(id), 0) + 1 FROM chunks").fetchone()[0]

    def unused_label(self, stem: str) -> str:
        taken = {
            label
            for (label,) in self._db.execute("SELECT label FROM sources WHERE label GLOB ?", (f"{stem}*",))
        }
        numbers = [int(tail) for label in taken if (tail := label.removeprefix(f"{stem}-")).isdecimal()]
        return f"{stem}-{max(numbers, default=1) + 1}" if numbers or stem in taken else stem

    def add(self, new: Incoming) -> Indexed:
        label = catalog.storable(new.label)
        if not label.strip() or len(label) > MAX_LABEL or "\0" in label or "\n" in label:
            raise CtxtopError(f"A label is one line of 1 to {MAX_LABEL:,} characters.")
        finish = self._done + new.size
        old = next(iter(catalog.entries(self._db, "label = ? AND NOT superseded", label)), None)
        indexed = (old and self._continue(old, new)) or self._create(label, new, old)
        self._done = finish
        self._job.step(f"Indexing {label}", self._done, self._total)
        return indexed

    def _continue(self, old: SourceRow, new: Incoming) -> Indexed | None:
        """Reuse what is stored, if the new content is the same or only adds to it."""
        if new.file_path != old.file_path or new.size < old.size:
            return None
        if new.file_stamp and new.file_stamp == old.file_stamp:
            return self._finish(old.id, new, "unchanged")
        digest = hashlib.sha256()
        for page in self._read(new, 0, old.size):
            digest.update(page)
        if digest.hexdigest() != old.sha256:
            return None
        if new.size == old.size:
            return self._finish(old.id, new, "unchanged")
        if new.encoding != old.encoding:
            return None
        start, line, chunked = self._reopen(old)
        if new.headings:  # They must be read from the top.
            start, line = 0, 1
        tail = catalog.stored_bytes(self._db, old.id, start, old.size)
        self._fill(old.id, new, digest, tail, old.size, start, line, chunked)
        return self._finish(old.id, new, "grown")

    def _reopen(self, old: SourceRow) -> tuple[int, int, int]:
        """Drop the last chunk, as it may go on. Returns its start and line, and the end of the rest."""
        last = self._db.execute(
            "SELECT id, start, line, stop FROM chunks WHERE source = ? ORDER BY id DESC LIMIT 2", (old.id,)
        ).fetchall()
        if not last:
            return 0, 1, 0
        chunk, start, line, _ = last[0]
        first, data = self._db.execute(
            "SELECT id, data FROM blocks WHERE id <= ? ORDER BY id DESC LIMIT 1", (chunk,)
        ).fetchone()
        self._db.execute("DELETE FROM chunks WHERE id = ?", (chunk,))
        self._db.execute("DELETE FROM blocks WHERE id = ?", (first,))
        if rest := unpack(data)[:-1]:
            self._save_block(first, old.id, rest)
        return start, line, last[1][3] if last[1:] else 0

    def _create(self, label: str, new: Incoming, old: SourceRow | None) -> Indexed:
        if old:
            self._db.execute("UPDATE sources SET superseded = 1 WHERE id = ?", (old.id,))
        source = self._db.execute(
            "INSERT INTO sources (label, codec, newline, indexed_at, file_path) VALUES (?, ?, ?, 0, ?)",
            (label, *new.encoding, new.file_path),
        ).lastrowid
        assert source
        self._fill(source, new, hashlib.sha256(), (), 0, 0, 1, 0)
        if old:
            return self._finish(source, new, "replaced", old._replace(superseded=1).name)
        return self._finish(source, new, "new")

    def _fill(
        self,
        source: int,
        new: Incoming,
        digest: "hashlib._Hash",
        stored: Iterable[bytes],
        size: int,
        start: int,
        line: int,
        chunked: int,
    ) -> None:
        """Store the bytes from `size` on, and chunk from `start`; `stored` holds those in between.

        The chunks up to the byte `chunked` are there already.
        """

        def pages() -> Iterator[bytes]:
            nonlocal size
            for page in self._read(new, size, new.size):
                digest.update(page)
                self._db.execute("INSERT INTO pages VALUES (?, ?, ?)", (source, size, self._compress(page)))
                size += len(page)
                yield page

        text = new.encoding.decode_all(chain(stored, pages()))
        chunks = split(text, new.encoding, headings=new.headings, start=start, line=line)
        chunks = dropwhile(lambda chunk: chunk.end <= chunked, chunks)
        lines = 0
        while block := list(islice(chunks, CHUNKS_PER_BLOCK)):
            self._write_block(source, block)
            lines = block[-1].line + block[-1].text.count("\n", 0, -1)
        self._db.execute(
            "UPDATE sources SET sha256 = ?, size = ?, lines = ?, indexed_at = ? WHERE id = ?",
            (digest.hexdigest(), size, lines, time.time(), source),
        )

    def _read(self, new: Incoming, start: int, end: int) -> Iterator[bytes]:
        """Stops at the size that was seen first, so a file that keeps growing still ends."""
        new.file.seek(start)
        while page := new.file.read(min(PAGE_BYTES, end - start)):
            yield page
            start += len(page)
            self._job.step(f"Indexing {new.label}", self._done + start, self._total)

    def _write_block(self, source: int, block: list[Chunk]) -> None:
        first, folded = self._next_chunk, [fold(chunk.text) for chunk in block]
        self._next_chunk += len(block)
        self._save_block(first, source, folded)
        self._db.executemany(
            "INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?)",
            [(number, source, *chunk[1:]) for number, chunk in enumerate(block, first)],
        )
        add_words(self._db, first, folded)

    def _save_block(self, first: int, source: int, folded: list[bytes]) -> None:
        text = CHUNK_SEPARATOR.join(folded)
        packed = map(self._compress, (b" ".join(vocabulary(text)), text))
        self._db.execute("INSERT INTO blocks VALUES (?, ?, ?, ?, ?)", (first, len(folded), source, *packed))

    def _finish(self, source: int, new: Incoming, outcome: Outcome, earlier: str | None = None) -> Indexed:
        """Indexing again keeps a deadline unless it brings its own."""
        self._db.execute(
            "UPDATE sources SET file_stamp = ?, origin = coalesce(?, origin), "
            "expires_at = coalesce(?, CASE WHEN expires_at > ? THEN expires_at END) WHERE id = ?",
            (
                new.file_stamp,
                new.origin and catalog.storable(new.origin),
                self._expires_at,
                time.time(),
                source,
            ),
        )
        (entry,) = catalog.entries(self._db, "id = ?", source)
        return Indexed(catalog.describe(self._db, entry), outcome, earlier)


def add_words(db: sqlite3.Connection, first: int, folded: list[bytes]) -> None:
    db.executemany(
        "INSERT INTO words (docid, text) VALUES (?, ?)", enumerate(map(indexed_form, folded), first)
    )
