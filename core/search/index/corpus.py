"""The folded text of the sources in scope, and the two ways to find chunks in it: the index and a scan."""

import sqlite3
from bisect import bisect_right
from collections.abc import Iterator
from itertools import chain, islice

import zstandard

from ctxtop.core.base.decoding import vocabulary
from ctxtop.core.base.jobs import Job
from ctxtop.core.search.query import Term
from ctxtop.core.search.store import catalog
from ctxtop.core.search.store.database import CHUNK_SEPARATOR, unpack

_TURN = 10


class Corpus:
    def __init__(self, db: sqlite3.Connection, sources: list[catalog.SourceRow], job: Job) -> None:
        self.db, self.job = db, job
        self.sources = {entry.id: entry for entry in sources}
        rows = db.execute("SELECT id, count, source FROM blocks INDEXED BY blocks_by_source")
        self._blocks = sorted(row for row in rows if row[2] in self.sources)
        self._firsts: list[int] = [first for first, _, _ in self._blocks]
        self.chunks = set(
            chain.from_iterable(range(first, first + count) for first, count, _ in self._blocks)
        )
        self._open: tuple[int, list[bytes]] = (0, [])

    def source(self, chunk: int) -> catalog.SourceRow:
        return self.sources[self._blocks[bisect_right(self._firsts, chunk) - 1][2]]

    def text(self, chunk: int) -> bytes:
        first = self._firsts[bisect_right(self._firsts, chunk) - 1]
        if self._open[0] != first:
            self._open = (first, unpack(self._read(first, "data")))
        return self._open[1][chunk - first]

    def in_turn(self, chunks: set[int]) -> Iterator[int]:
        """A few of each source, newest first, so that one large log crowds no other out. Then the rest."""
        spans: dict[int, list[range]] = {}
        for first, count, source in self._blocks if chunks else ():
            spans.setdefault(source, []).append(range(first, first + count))
        order = sorted(spans, key=lambda source: (self.sources[source].superseded, -source))
        queues = [filter(chunks.__contains__, chain.from_iterable(spans[source])) for source in order]
        return chain(*(islice(queue, _TURN) for queue in queues), *queues)

    def indexed(self, expression: str) -> set[int]:
        if not expression:
            return set()
        rows = self.db.execute("SELECT docid FROM words WHERE words MATCH ?", (expression,))
        return self.chunks.intersection(chain.from_iterable(rows))

    def blocks_with(self, terms: list[Term]) -> Iterator[int]:
        """The blocks that may hold all of the terms, going by their vocabularies."""
        runs = set().union(*(vocabulary(term.needle) for term in terms))
        for first in self._firsts:
            known = zstandard.decompress(self._read(first, "vocabulary")) if runs else b""
            if all(run in known for run in runs):
                yield first

    def scan(self, terms: list[Term], blocks: list[int] | None = None) -> dict[Term, set[int]]:
        """The chunks that hold each term, among these blocks or all."""
        holders: dict[Term, set[int]] = {term: set() for term in terms}
        runs = {term: vocabulary(term.needle) for term in terms}
        for first in (self._firsts if blocks is None else blocks) if terms else ():
            known = zstandard.decompress(self._read(first, "vocabulary"))
            possible = [term for term in terms if all(run in known for run in runs[term])]
            block = zstandard.decompress(self._read(first, "data")) if possible else b""
            if present := [term for term in possible if term.needle in block]:
                texts = list(enumerate(block.split(CHUNK_SEPARATOR), first))
                for term in present:
                    needle = term.needle
                    holders[term].update([chunk for chunk, text in texts if needle in text])
        return holders

    def _read(self, block: int, column: str) -> bytes:
        self.job.check()
        data: bytes = self.db.execute(f"SELECT {column} FROM blocks WHERE id = ?", (block,)).fetchone()[0]
        return data
