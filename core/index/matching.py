"""Finds and ranks the chunks that answer a query.

The full-text index answers for whole words. It cannot see parts of words, punctuation or unspaced
scripts, so when it falls short the folded text is scanned, which settles exactly what is stored.
"""

import math
import sqlite3
from bisect import bisect_right
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import zstandard

from ctxtop.core.index import catalog
from ctxtop.core.index.database import CHUNK_SEPARATOR, Job, unpack
from ctxtop.core.index.query import Term, looser, phrase
from ctxtop.core.index.text import fold, is_whole

ALWAYS_SCAN_BYTES = 10_000_000  # Up to here, looking inside words as well takes no time worth saving.
_RANKED = 100  # Chunks compared when more than these match,
_MOST_RANKED = 3000  # and how far to go on while none has the terms side by side.
_NEAR = 160


class Corpus:
    """The folded text of the sources in scope."""

    def __init__(self, db: sqlite3.Connection, sources: list[catalog.Entry], job: Job) -> None:
        self.db, self.job = db, job
        self.sources = {entry.id: entry for entry in sources}
        rows = db.execute("SELECT id, count, source FROM blocks INDEXED BY blocks_by_source")
        self._blocks = sorted(row for row in rows if row[2] in self.sources)
        self._firsts: list[int] = [first for first, _, _ in self._blocks]
        self.chunks = set(
            chain.from_iterable(range(first, first + count) for first, count, _ in self._blocks)
        )
        self._open: tuple[int, list[bytes]] = (0, [])

    def source(self, chunk: int) -> catalog.Entry:
        return self.sources[self._blocks[bisect_right(self._firsts, chunk) - 1][2]]

    def text(self, chunk: int) -> bytes:
        first = self._firsts[bisect_right(self._firsts, chunk) - 1]
        if self._open[0] != first:
            self._open = (first, unpack(self._block(first)))
        return self._open[1][chunk - first]

    def newest_first(self, chunks: set[int]) -> Iterator[int]:
        """By source, and from the top within each."""
        for first, count, _ in sorted(self._blocks, key=lambda block: -block[2]):
            yield from filter(chunks.__contains__, range(first, first + count))

    def indexed(self, expression: str) -> set[int]:
        if not expression:
            return set()
        rows = self.db.execute("SELECT docid FROM words WHERE words MATCH ?", (expression,))
        return self.chunks.intersection(chain.from_iterable(rows))

    def scan(self, terms: list[Term]) -> dict[Term, set[int]]:
        holders: dict[Term, set[int]] = {term: set() for term in terms}
        for first in self._firsts if terms else ():
            block = zstandard.decompress(self._block(first))
            if present := [term for term in terms if term.needle in block]:
                texts = list(enumerate(block.split(CHUNK_SEPARATOR), first))
                for term in present:
                    needle = term.needle
                    holders[term].update([chunk for chunk, text in texts if needle in text])
        return holders

    def _block(self, first: int) -> bytes:
        self.job.check()
        data: bytes = self.db.execute("SELECT data FROM blocks WHERE id = ?", (first,)).fetchone()[0]
        return data


class Spot(NamedTuple):
    """An occurrence of a term in a chunk's folded text."""

    term: Term
    at: int
    quality: tuple[bool, int, bool]  # A whole word; terms close by; the query word for word.


class Candidate(NamedTuple):
    chunk: int
    text: bytes
    held: list[Term]  # Rarest first.
    spot: Spot
    whole: bool


class Matches(NamedTuple):
    terms: list[Term]
    holders: dict[Term, set[int]]
    ranked: list[Candidate]
    matched: int
    scanned: bool


def find(corpus: Corpus, terms: list[Term], limit: int, *, parts: bool) -> Matches:
    whole = {term: corpus.indexed(term.phrase) for term in terms}
    complete = set.intersection(*whole.values())
    small = sum(entry.size for entry in corpus.sources.values()) <= ALWAYS_SCAN_BYTES
    if not (parts or small) and all(term.indexable for term in terms):
        ranked, count = _rank(corpus, terms, whole, complete, set(), limit, need_all=True)
        if ranked:
            return Matches(terms, whole, ranked, count, False)

    holders = corpus.scan(terms)
    retries = {term: other for term in terms if not holders[term] and (other := looser(term))}
    holders |= corpus.scan(list(retries.values()))
    terms = [retries[term] if term in retries and holders[retries[term]] else term for term in terms]
    chunks = set.intersection(*(holders[term] for term in terms)) or _best_partial(corpus, terms, holders)
    ranked, count = _rank(corpus, terms, holders, chunks, complete, limit, need_all=False)
    return Matches(terms, holders, ranked, count, True)


def _best_partial(corpus: Corpus, terms: list[Term], holders: dict[Term, set[int]]) -> set[int]:
    """The chunks with the most telling of the terms. None, if what is stored says little about the query."""
    wanted = [term for term in terms if not term.filler] or terms
    # A short word turns up inside longer ones by chance, which is no ground for a partial hit.
    evidence = {
        term: holders[term] & corpus.indexed(term.phrase)
        if term.needle.isalnum() and len(term.needle) < 4
        else holders[term]
        for term in wanted
    }
    stored = [term for term in wanted if evidence[term]]
    if len(stored) * 2 < len(wanted):
        return set()
    rarest = min(len(evidence[term]) for term in stored)
    if len(stored) < len(wanted) and rarest > max(3, len(corpus.chunks) // 2):
        return set()
    weights: dict[int, float] = {}
    for term in stored:
        weight = _weight(corpus, evidence[term])
        for chunk in evidence[term]:
            weights[chunk] = weights.get(chunk, 0) + weight
    enough = max(weights.values()) * 0.75
    return {chunk for chunk, weight in weights.items() if weight >= enough}


def _weight(corpus: Corpus, holders: set[int]) -> float:
    return math.log((len(corpus.chunks) + 1) / (len(holders) + 0.5))


def _rank(
    corpus: Corpus,
    terms: list[Term],
    holders: dict[Term, set[int]],
    chunks: set[int],
    likely: set[int],
    limit: int,
    *,
    need_all: bool,
) -> tuple[list[Candidate], int]:
    """The best of `chunks` in order, and how many match. Each is checked: the index has no punctuation."""
    order = [chunks & likely, chunks - likely]
    if len(chunks) > _RANKED and len(terms) > 1:
        verbatim = chunks & corpus.indexed(phrase(_verbatim(terms)))
        order = [verbatim, *(group - verbatim for group in order)]
    found: list[Candidate] = []
    count, together = len(chunks), False
    for chunk in chain.from_iterable(map(corpus.newest_first, order)):
        text = corpus.text(chunk)
        held = [term for term in terms if term.needle in text]
        if need_all and len(held) < len(terms):
            count -= 1
            continue
        held.sort(
            key=lambda term: (term.filler, len(holders[term]), text.count(term.needle), -len(term.needle))
        )
        spot = best_spot(text, held[0], terms, len(held))
        whole = all(any(_is_whole(text, term, at) for at in occurrences(text, term)) for term in held)
        found.append(Candidate(chunk, text, held, spot, whole))
        together = together or spot.quality[1] == len(held)
        if len(found) >= max(limit, _RANKED if together else _MOST_RANKED):
            break
    if len(found) > 1:
        scores = _bm25(corpus, terms, found)
        weights = {term: _weight(corpus, holders[term]) for term in terms}

        def merit(candidate: Candidate) -> tuple[float, ...]:
            (title,) = corpus.db.execute(
                "SELECT title FROM chunks WHERE id = ?", (candidate.chunk,)
            ).fetchone()
            heading = fold(title.rpartition(" > ")[2])
            return (
                not corpus.source(candidate.chunk).superseded,
                round(sum(weights[term] for term in candidate.held if not term.filler), 6),
                candidate.whole,
                sum(term.needle in heading for term in candidate.held),
                *candidate.spot.quality,
                -scores.get(candidate.chunk, 0),
                -candidate.text.count(candidate.held[0].needle) if len(candidate.held) < len(terms) else 0,
            )

        found.sort(key=merit, reverse=True)
    return found, count


def _bm25(corpus: Corpus, terms: list[Term], found: list[Candidate]) -> dict[int, float]:
    """Lower is better."""
    from sqlite_fts4 import rank_bm25

    expression = " OR ".join(term.phrase for term in terms if term.phrase)
    if not expression:
        return {}
    chunks = ",".join(str(candidate.chunk) for candidate in found)
    rows = corpus.db.execute(
        f"SELECT docid, matchinfo(words, 'pcnalx') FROM words WHERE words MATCH ? AND +docid IN ({chunks})",
        (expression,),
    )
    return {chunk: rank_bm25(info) for chunk, info in rows}


def occurrences(text: bytes, term: Term) -> Iterator[int]:
    at = text.find(term.needle)
    while at >= 0:
        yield at
        at = text.find(term.needle, at + len(term.needle))


def spots(text: bytes, anchor: Term, terms: list[Term]) -> Iterator[Spot]:
    verbatim = _verbatim(terms)
    for at in occurrences(text, anchor):
        end = at + len(anchor.needle)
        low, high = max(at - _NEAR, 0), end + _NEAR
        line_end = text.find(b"\n", end, high)
        near = text[text.rfind(b"\n", low, at) + 1 or low : high if line_end < 0 else line_end]
        company = sum(term.needle in near for term in terms)
        yield Spot(anchor, at, (is_whole(text, at, end), company, verbatim in near))


def best_spot(text: bytes, anchor: Term, terms: list[Term], held: int) -> Spot:
    best = None
    for spot in spots(text, anchor, terms):
        if best is None or spot.quality > best.quality:
            best = spot
        if spot.quality == (True, held, True):
            break
    assert best
    return best


def _verbatim(terms: list[Term]) -> bytes:
    return b" ".join(term.needle for term in terms)


def _is_whole(text: bytes, term: Term, at: int) -> bool:
    return is_whole(text, at, at + len(term.needle))
