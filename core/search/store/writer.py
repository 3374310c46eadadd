"""Writes sources into an open transaction, a page at a time, and deletes them."""

import hashlib
import io
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, dropwhile
from typing import BinaryIO, Literal, NamedTuple

import zstandard
from msgspec import Struct

from ctxtop.core.base.compressed import PAGE_BYTES, pages
from ctxtop.core.base.decoding import Encoding, detect
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import Job
from ctxtop.core.search.engine import Source
from ctxtop.core.search.store import catalog, retrievals
from ctxtop.core.search.store.catalog import CodecBasis, SourceRow, Terms
from ctxtop.core.search.store.database import LONGEST_WAIT, writing
from ctxtop.core.search.store.passages import Passages, compact_words, has_headings, has_more_chunks, split
from ctxtop.core.search.store.reading import MAX_SOURCE_BYTES, TOO_LARGE
from ctxtop.core.search.store.store import Store

MAX_LABEL = 1000
DISPOSABLE_VERSIONS = 3  # How many earlier versions that nobody asked for a label keeps.

# `grown`: the earlier content is the start of the new. `replaced`: it was kept as an earlier version.
# `reread`: the same bytes, in another encoding.
Outcome = Literal["new", "unchanged", "grown", "replaced", "reread"]


class Indexed(Struct, frozen=True):
    source: Source
    outcome: Outcome
    earlier: str | None = None  # The address of the content that had this label before.
    guessed_encoding: str | None = None


class Incoming(NamedTuple):
    label: str
    file: BinaryIO
    size: int
    terms: Terms
    file_path: bytes | None = None
    file_stamp: str | None = None
    origin: str | None = None


class Text(NamedTuple):
    label: str
    content: str | bytes
    origin: str | None = None  # A transcript, a file, or a tool with the files that its call named.

    def incoming(self, terms: Terms) -> Incoming:
        data = self.content.encode(errors="replace") if isinstance(self.content, str) else self.content
        return Incoming(self.label, io.BytesIO(data), len(data), terms, origin=self.origin)


class Refused(CtxtopError):
    """One source was not stored, and the transaction can go on. The message is a short reason."""


class Writer:
    def __init__(self, db: sqlite3.Connection, job: Job, *, for_agent: bool = False) -> None:
        self.db = db
        self.job = job
        self._for_agent = for_agent
        self.passages = Passages(db)
        self.total: int | None = None  # The bytes to come, for progress reports.
        self.room = MAX_SOURCE_BYTES  # The most new bytes that the next source may bring.
        self.written = 0
        self.deleted: list[int] = []
        self._done = 0
        self._compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress

    def current(self, label: str) -> SourceRow | None:
        return next(iter(catalog.entries(self.db, "label = ? AND NOT superseded", label)), None)

    def unused_label(self, stem: str, former: Iterable[str] = ()) -> str:
        """`stem`, or else `stem-2`, `stem-3` and so on. The `former` labels are not used again either."""
        rows = self.db.execute("SELECT label FROM sources WHERE label >= ? AND label < ?", (stem, f"{stem}."))
        taken = {label for (label,) in rows}.union(former)
        numbers = [int(tail) for label in taken if (tail := label.removeprefix(f"{stem}-")).isdecimal()]
        return f"{stem}-{max(numbers, default=1) + 1}" if numbers or stem in taken else stem

    def add(self, new: Incoming) -> Indexed:
        """Stores a source, reusing what its label holds if the new content is the same or only adds to it."""
        label = catalog.storable(new.label)
        if not label.strip() or len(label) > MAX_LABEL or "\0" in label or "\n" in label:
            raise CtxtopError(f"A label is one line of 1 to {MAX_LABEL:,} characters.")
        old = self.current(label)
        try:
            if old and (digest := self._common_start(old, new)):
                return self._continue(old, new, digest)
            return self._create(label, new, old)
        finally:
            self._done += new.size
            self.job.step(f"Indexing {label}", self._done, self.total)

    def keep_unchanged(self, old: SourceRow, terms: Terms) -> Indexed:
        """For a file whose stamp shows that it has not changed."""
        return self._finish(old.id, old, terms, old.file_stamp, None, "unchanged")

    def delete(self, ids: Sequence[int]) -> None:
        """Deletes sources. Their bytes can stay in the file's free space until a purge scrubs it."""
        if not ids:
            return
        chosen = catalog.sql_list(ids)
        self._delete_chunks(f"source IN {chosen}")
        self.db.execute(f"DELETE FROM pages WHERE source IN {chosen}")
        self.db.execute(f"DELETE FROM sources WHERE id IN {chosen}")
        self.db.execute(f"DELETE FROM approvals WHERE source IN {chosen}")
        facts = (catalog.saved_copy_fact, catalog.evicted_versions_fact)
        notes = [(fact_of(source),) for source in ids for fact_of in facts]
        self.db.executemany("DELETE FROM facts WHERE name = ?", notes)
        self.deleted += ids

    def _common_start(self, old: SourceRow, new: Incoming) -> "hashlib._Hash | None":
        """The digest of the stored bytes, if the new content starts with them."""
        if new.file_path != old.file_path or new.size < old.size:
            return None
        if new.size - old.size > self.room:
            raise Refused(TOO_LARGE)
        start = b"".join(catalog.stored_bytes(self.db, old.id, 0, 1024))
        if not next(pages(new.file), b"").startswith(start):  # That spares reading a rewritten file.
            return None
        digest = hashlib.sha256()
        for page in self._read(new, 0, old.size):
            digest.update(page)
        return digest if digest.hexdigest() == old.sha256 else None

    def _continue(self, old: SourceRow, new: Incoming, digest: "hashlib._Hash") -> Indexed:
        encoding, basis = self._encoding(new, old)
        reread = encoding != old.encoding
        if reread and new.size > self.room:
            raise Refused(TOO_LARGE)
        self.written += new.size if reread else new.size - old.size
        self.db.execute(
            "UPDATE sources SET codec = ?, newline = ?, codec_basis = ? WHERE id = ?",
            (*encoding, basis, old.id),
        )
        outcome: Outcome = "reread" if reread else "unchanged"
        if new.size > old.size:
            outcome = "grown"
        if reread:
            self._delete_chunks(f"source = {old.id}")
        if outcome != "unchanged":
            self._fill(old.id, old.label, new, encoding, digest, old.size)
        return self._finish(old.id, old, new.terms, new.file_stamp, new.origin, outcome)

    def _create(self, label: str, new: Incoming, old: SourceRow | None) -> Indexed:
        if new.size > self.room:
            raise Refused(TOO_LARGE)
        encoding, basis = self._encoding(new, old if new.file_path else None)
        self.written += new.size
        source = self.db.execute(
            """INSERT INTO sources (label, codec, newline, codec_basis, indexed_at, file_path, disposable)
            VALUES (?, ?, ?, ?, 0, ?, 1)""",
            (label, *encoding, basis, new.file_path),
        ).lastrowid
        assert source
        self._fill(source, label, new, encoding, hashlib.sha256(), 0)
        if old is None:
            return self._finish(source, None, new.terms, new.file_stamp, new.origin, "new")
        self.db.execute("UPDATE sources SET superseded = 1 WHERE id = ?", (old.id,))
        spare = catalog.entries(self.db, "label = ? AND superseded AND disposable", label)
        doomed = [entry.id for entry in spare[:-DISPOSABLE_VERSIONS]]
        if evicted := len(doomed) + (catalog.fact(self.db, catalog.evicted_versions_fact(old.id)) or 0):
            catalog.set_fact(self.db, catalog.evicted_versions_fact(source), evicted)
        self.delete(doomed)
        return self._finish(source, old, new.terms, new.file_stamp, new.origin, "replaced")

    def _encoding(self, new: Incoming, old: SourceRow | None) -> tuple[Encoding, CodecBasis]:
        settled = old and old.codec_basis == "chosen" and old.file_path == new.file_path
        codec = new.terms.codec or (old.codec if old and settled else None)
        if detected := detect(pages(new.file), codec):
            if codec:
                return detected.encoding, "chosen"
            return detected.encoding, "guessed" if detected.guessed else "certain"
        if new.file_path:
            raise Refused("binary file")
        return Encoding(), "certain"  # Piped bytes are kept even so: this may be their only copy.

    def _fill(
        self, source: int, label: str, new: Incoming, encoding: Encoding, digest: "hashlib._Hash", size: int
    ) -> None:
        """Stores the bytes from `size` on, and adds the chunks that are missing."""
        headings = has_headings(new.file_path)
        start, line, chunked = self._drop_last_chunk(source) if size else (0, 1, 0)
        if headings:  # They must be read from the top.
            start = 0
            line = 1
        stored: Iterable[bytes] = catalog.stored_bytes(self.db, source, start, size) if size else ()

        def fresh() -> Iterator[bytes]:
            nonlocal size
            for page in self._read(new, size, new.size):
                digest.update(page)
                self.db.execute("INSERT INTO pages VALUES (?, ?, ?)", (source, size, self._compress(page)))
                size += len(page)
                yield page

        text = encoding.decode_all(chain(stored, fresh()))
        chunks = split(text, encoding, headings=headings, start=start, line=line)
        missing = dropwhile(lambda chunk: chunk.end <= chunked, chunks)
        lines = self.passages.add(source, label, new.file_path, missing)
        self.db.execute(
            "UPDATE sources SET sha256 = ?, size = ?, lines = ?, indexed_at = ? WHERE id = ?",
            (digest.hexdigest(), size, lines, time.time(), source),
        )

    def _drop_last_chunk(self, source: int) -> tuple[int, int, int]:
        """The last chunk may go on. Returns its start and line, and where the one before it ends."""
        last = self.db.execute(
            "SELECT id, start, line, stop FROM chunks WHERE source = ? ORDER BY id DESC LIMIT 2", (source,)
        ).fetchall()
        if not last:
            return 0, 1, 0
        chunk, start, line, _ = last[0]
        self._delete_chunks(f"id = {chunk}")
        return start, line, last[1][3] if last[1:] else 0

    def _delete_chunks(self, where: str) -> None:
        """Compacts the full-text index once more chunks have left it than are in it, to bound its size."""
        deleted = (catalog.fact(self.db, "deleted_chunks") or 0) + self.passages.delete(where, self.job)
        more = has_more_chunks(self.db, deleted)
        if not more:
            compact_words(self.db)
        catalog.set_fact(self.db, "deleted_chunks", deleted if more else 0)

    def _read(self, new: Incoming, start: int, end: int) -> Iterator[bytes]:
        """Stops at the size that was seen first, so a file that keeps growing still ends."""
        new.file.seek(start)
        while page := new.file.read(min(PAGE_BYTES, end - start)):
            yield page
            start += len(page)
            self.job.step(f"Indexing {new.label}", self._done + start, self.total)

    def _finish(
        self,
        source: int,
        old: SourceRow | None,
        terms: Terms,
        stamp: str | None,
        origin: str | None,
        outcome: Outcome,
    ) -> Indexed:
        (file_path,) = self.db.execute("SELECT file_path FROM sources WHERE id = ?", (source,)).fetchone()
        is_same_file = old is not None and file_path is not None and old.file_path == file_path
        # Only a file keeps its deadline. Other text may be the only copy, and nobody asked for it to go.
        inherited = old.expires_at if old and is_same_file and not old.expired else None
        if old and is_same_file:
            catalog.pass_on_sharing(self.db, old.id, source)
        elif outcome == "grown":  # Nobody has shared the part that is new.
            catalog.make_private(self.db, [source])
        self.db.execute(
            """UPDATE sources SET file_stamp = ?, origin = coalesce(?, origin), expires_at = ?, audience = ?,
            disposable = min(disposable, ?), shared = max(shared, ?) WHERE id = ?""",
            (
                stamp,
                origin and catalog.storable(origin),
                terms.expires_at or inherited,
                terms.audience,
                terms.disposable,
                terms.shared,
                source,
            ),
        )
        (entry,) = catalog.entries(self.db, "id = ?", source)
        return Indexed(
            catalog.describe(self.db, entry),
            outcome,
            earlier=old.pinned if old and outcome == "replaced" and not self._for_agent else None,
            guessed_encoding=entry.encoding_name if entry.codec_basis == "guessed" else None,
        )


@contextmanager
def transaction(store: Store, job: Job, patience: float = LONGEST_WAIT) -> Iterator[Writer]:
    """A writer whose work is all on disk when the block ends, or none of it."""
    with writing(store.path, job, patience) as db:
        if store.project and catalog.fact(db, "project") is None:
            catalog.set_fact(db, "project", os.fsencode(store.project))
        writer = Writer(db, job, for_agent=store.agent is not None)
        yield writer
        writer.passages.flush()
    retrievals.forget(store.path, writer.deleted)
