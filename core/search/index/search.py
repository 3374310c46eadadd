"""Turns ranked chunks into a short reply, and shows its working for `why` and `probe`."""

import sqlite3
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from ctxtop.core.base.decoding import fold, tokens
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import Job
from ctxtop.core.search.engine import Hit, Match, Place, Reply, TermTrace, Trace
from ctxtop.core.search.index import replies
from ctxtop.core.search.index.corpus import Corpus
from ctxtop.core.search.index.matching import Candidate, Spot, best_spot, find, spots
from ctxtop.core.search.index.slices import Cut, cut_around, shown
from ctxtop.core.search.query import Term, parse
from ctxtop.core.search.store import catalog
from ctxtop.core.search.store.catalog import SourceRow

ROUTE = "search"
DEFAULT_LIMIT = 3
MAX_LIMIT = 1000


class _Stored(NamedTuple):
    """A chunk as it was in the source."""

    entry: SourceRow
    start: int
    end: int
    line: int
    title: str
    text: str

    def byte(self, at: int) -> int:
        return min(self.start + self.entry.encoding.size(self.text[:at]), self.entry.size)

    def line_at(self, at: int) -> int:
        return self.line + self.text.count("\n", 0, at)


class Search:
    """One query against one snapshot of the store."""

    def __init__(
        self,
        db: sqlite3.Connection,
        sources: list[SourceRow],
        query: str,
        limit: int | None,
        parts: bool,
        job: Job,
    ) -> None:
        self._limit = DEFAULT_LIMIT if limit is None else limit
        if not 1 <= self._limit <= MAX_LIMIT:
            raise CtxtopError(f"The limit must be from 1 to {MAX_LIMIT:,}.")
        self._db, self._query = db, catalog.storable(" ".join(query.split()))
        self._corpus = Corpus(db, sources, job)
        self._matches = find(self._corpus, parse(query), self._limit, parts=parts)
        self._file_state = cache(catalog.file_state)
        self.hits: list[tuple[SourceRow, Hit]] = []
        self._more = False
        self._choose_hits()

    def _choose_hits(self) -> None:
        for candidate, spot in self._spots():
            stored = self._stored(candidate.chunk)
            cut = self._cut(stored, candidate.text, spot)
            if self._adds_nothing(stored, cut, spot):
                continue
            if len(self.hits) == self._limit:
                self._more = True
                return
            self.hits.append((stored.entry, self._hit(stored, cut, candidate, spot)))

    def _spots(self) -> Iterator[tuple[Candidate, Spot]]:
        """The best place in each chunk, then the other places that are as good."""
        terms, holders, ranked = self._matches[:3]
        for candidate in ranked:
            yield candidate, candidate.spot
            if candidate is ranked[0]:
                # A term about as rare as the rarest may be too far off to share its slice.
                rare = 2 * len(holders[candidate.held[0]])
                for term in candidate.held[1:]:
                    if (
                        not term.filler
                        and len(holders[term]) <= rare
                        and candidate.text.count(term.needle) <= 2
                    ):
                        yield candidate, best_spot(candidate.text, term, terms, len(candidate.held))
        for candidate in ranked:
            for spot in spots(candidate.text, candidate.held[0], terms):
                if spot != candidate.spot and spot.quality.company >= candidate.spot.quality.company:
                    yield candidate, spot

    def _adds_nothing(self, stored: _Stored, cut: Cut, spot: Spot) -> bool:
        """It is shown already, or it is from an earlier version of a file whose current one answers."""
        entry, byte = stored.entry, stored.byte(cut.match)
        for other, hit in self.hits:
            if (
                other is entry
                and (hit.start or 0) <= byte < (hit.end or 0)
                and spot.term.needle in fold(hit.text)
            ):
                return True
            if (
                entry.superseded
                and other.id > entry.id
                and entry.file_path
                and entry.file_path == other.file_path
            ):
                return True
        return False

    def _stored(self, chunk: int) -> _Stored:
        entry = self._corpus.source(chunk)
        start, end, line, title = self._db.execute(
            "SELECT start, stop, line, title FROM chunks WHERE id = ?", (chunk,)
        ).fetchone()
        data = b"".join(catalog.stored_bytes(self._db, entry.id, start, end))
        return _Stored(entry, start, end, line, title, entry.encoding.decode(data))

    def _cut(self, stored: _Stored, folded: bytes, spot: Spot) -> Cut:
        return cut_around(stored.text, folded, spot.at, len(spot.term.needle), prose=bool(stored.title))

    def _hit(self, stored: _Stored, cut: Cut, candidate: Candidate, spot: Spot) -> Hit:
        entry, start, end = stored.entry, stored.byte(cut.start), stored.byte(cut.end)
        text = stored.text[cut.start : cut.end]
        if cut.whole_lines and (text.endswith("\n") or end == entry.size) and self._starts_line(stored, cut):
            first, last = stored.line_at(cut.start), stored.line_at(cut.end - 1)
            place = f"{first}" if first == last else f"{first}-{last}"
        else:
            place = f"b{start}-{end}"
        missing = tuple(
            catalog.storable(term.word) for term in self._matches.terms if term not in candidate.held
        )
        match: Match = "words" if candidate.whole and spot.quality.whole else "part"
        if any(term.approximate for term in candidate.held):
            match = "approximate"
        address = f"{entry.name}:{place}"
        if catalog.entries(self._db, "label = ?", address):  # Another source's label reads like this range.
            address = f"{entry.pinned}:{place}"
        return Hit(
            source=entry.name,
            address=address,
            sha256=entry.sha256,
            text=shown(text, [term.needle for term in candidate.held]),
            match="partial" if missing else match,
            missing=missing,
            title=stored.title,
            chunk=candidate.chunk,
            line=stored.line_at(cut.match),
            start=start,
            end=end,
            indexed_at=catalog.moment(entry.indexed_at),
            file_state=self._file_state(entry),
            origin=entry.origin,
            superseded=bool(entry.superseded),
        )

    def _starts_line(self, stored: _Stored, cut: Cut) -> bool:
        """A chunk can begin with the last piece of a long line."""
        if cut.start or not stored.start:
            return True
        newline = stored.entry.encoding.encode("\n")
        before = catalog.stored_bytes(self._db, stored.entry.id, stored.start - len(newline), stored.start)
        return b"".join(before) == newline

    def words_in(self, hit: Hit) -> str:
        """The part of the query that this hit holds, which is all that its source's log may record."""
        folded = fold(hit.text)
        held = [term for term in self._matches.terms if term.needle in folded]
        return " ".join(term.needle.decode() for term in held)

    def reply(self) -> Reply:
        hits = tuple(hit for _, hit in self.hits)
        notes = tuple(self._notes())
        text = replies.search_record(self._query, hits, self._matches.matched, self._more, notes)
        return Reply(self._query, ROUTE, hits, text, self._matches.matched, notes)

    def _notes(self) -> Iterator[str]:
        terms, holders = self._matches[:2]
        absent = [catalog.storable(term.word) for term in terms if not holders[term]]
        if not self._corpus.sources:
            yield "Nothing is indexed for this project. Add a file with `ctxtop index PATH`."
        elif absent and len(absent) < len(terms):
            yield f"Stored nowhere: {' '.join(absent)}"
        elif self._matches.whole_only and not self._more:
            yield "Whole words only; --parts also looks inside words."

    def trace(self) -> Trace:
        terms = self._matches.terms
        holders = self._matches.holders if self._matches.scanned else self._corpus.scan(terms)
        return Trace(
            self.reply(), tuple(self._trace_term(term, holders[term]) for term in terms), self._limit
        )

    def _trace_term(self, term: Term, holders: set[int]) -> TermTrace:
        from sqlite_fts4 import decode_matchinfo

        info = self._db.execute(
            "SELECT matchinfo(words, 'x') FROM words WHERE words MATCH ? LIMIT 1", (term.phrase,)
        ).fetchone()
        _, index_hits, index_chunks = decode_matchinfo(info[0])[:3] if info else (0, 0, 0)
        showing = [hit for _, hit in self.hits if term.needle in fold(hit.text)]
        place = self._place(term, holders, showing) if holders else None
        words = tuple(tokens(term.needle))
        return TermTrace(
            catalog.storable(term.word), words, index_hits, index_chunks, len(holders), place, bool(showing)
        )

    def _place(self, term: Term, holders: set[int], showing: list[Hit]) -> Place:
        ranks = {candidate.chunk: rank for rank, candidate in enumerate(self._matches.ranked, 1)}
        nearest = [*(hit.chunk for hit in showing), *ranks, min(holders)]
        chunk = next(chunk for chunk in nearest if chunk is not None and chunk in holders)
        stored, folded = self._stored(chunk), self._corpus.text(chunk)
        cuts = [(hit.start or 0, hit.end or 0) for _, hit in self.hits if hit.chunk == chunk]
        places = (self._cut(stored, folded, spot).match for spot in spots(folded, term, [term]))
        at = next(places)
        if showing:
            at = next((at for at in (at, *places) if any(a <= stored.byte(at) < b for a, b in cuts)), at)
        return Place(
            source=stored.entry.name,
            chunk=chunk,
            chunk_size=stored.end - stored.start,
            byte_in_chunk=stored.byte(at) - stored.start,
            byte=stored.byte(at),
            line=stored.line_at(at),
            rank=ranks.get(chunk),
            returned=bool(cuts),
            cut=tuple((start - stored.start, end - stored.start) for start, end in cuts),
        )
