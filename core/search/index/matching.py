"""Finds and ranks the chunks that answer a query.

The full-text index answers for whole words. It cannot see parts of words, punctuation or unspaced
scripts, so when it falls short the folded text is scanned, which settles exactly what is stored.
"""

import math
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from ctxtop.core.base.decoding import fold, is_whole
from ctxtop.core.search.index.corpus import Corpus
from ctxtop.core.search.query import Term, looser, phrase

ALWAYS_SCAN_BYTES = 10_000_000  # Up to here, looking inside words as well takes no time worth saving.
_QUICK_BLOCKS = 40  # As much text as that.
_RANKED = 100  # Chunks compared when more than these match,
_MOST_RANKED = 3000  # and how many with the terms on one line, while none has them side by side.
_NEAR = 160


class Quality(NamedTuple):
    whole: bool
    company: int  # Terms close by on its line,
    whole_company: int  # and those of them that are whole words.
    verbatim: bool


class Spot(NamedTuple):
    """An occurrence of a term in a chunk's folded text."""

    term: Term
    at: int
    quality: Quality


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
    scanned: bool  # `holders` is exact.
    whole_only: bool = False  # Chunks that have a term only inside a longer word may have been missed.


def find(corpus: Corpus, terms: list[Term], limit: int, *, parts: bool) -> Matches:
    whole = {term: corpus.indexed(term.phrase) for term in terms}
    complete = set.intersection(*whole.values())
    small = sum(entry.size for entry in corpus.sources.values()) <= ALWAYS_SCAN_BYTES
    if not (parts or small) and all(term.indexable for term in terms):
        blocks = list(islice(corpus.blocks_with(terms), _QUICK_BLOCKS + 1))
        whole_only = len(blocks) > _QUICK_BLOCKS
        inside = corpus.scan(terms, [] if whole_only else blocks)
        holders = {term: whole[term] | inside[term] for term in terms}
        chunks = set.intersection(*holders.values())
        ranked, count = _rank(corpus, terms, holders, chunks, complete, limit, need_all=True)
        if ranked:
            return Matches(terms, holders, ranked, count, False, whole_only)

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
    for chunk in chain.from_iterable(map(corpus.in_turn, order)):
        text = corpus.text(chunk)
        held = [term for term in terms if term.needle in text]
        if need_all and len(held) < len(terms):
            count -= 1
            continue
        if len(found) >= max(limit, _RANKED) and not _share_a_line(text, held):
            continue
        held.sort(
            key=lambda term: (term.filler, len(holders[term]), text.count(term.needle), -len(term.needle))
        )
        spot = best_spot(text, held[0], terms, len(held))
        whole = all(_has_whole(text, term) for term in held)
        found.append(Candidate(chunk, text, held, spot, whole))
        together = together or len(held) == (spot.quality.whole_company if whole else spot.quality.company)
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


def _share_a_line(text: bytes, terms: list[Term]) -> bool:
    lines = text.split(b"\n")
    for needle in [term.needle for term in terms]:
        lines = [line for line in lines if line.find(needle) >= 0]
    return bool(lines)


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


def _occurrences(text: bytes, term: Term) -> Iterator[int]:
    at = text.find(term.needle)
    while at >= 0:
        yield at
        at = text.find(term.needle, at + len(term.needle))


def spots(text: bytes, anchor: Term, terms: list[Term]) -> Iterator[Spot]:
    verbatim = _verbatim(terms)
    for at in _occurrences(text, anchor):
        end = at + len(anchor.needle)
        low, high = max(at - _NEAR, 0), end + _NEAR
        line_end = text.find(b"\n", end, high)
        near = text[text.rfind(b"\n", low, at) + 1 or low : high if line_end < 0 else line_end]
        company = [term for term in terms if term.needle in near]
        whole = sum(_has_whole(near, term) for term in company)
        yield Spot(anchor, at, Quality(is_whole(text, at, end), len(company), whole, verbatim in near))


def best_spot(text: bytes, anchor: Term, terms: list[Term], held: int) -> Spot:
    best = None
    for spot in spots(text, anchor, terms):
        if best is None or spot.quality > best.quality:
            best = spot
        if spot.quality == (True, held, held, True):
            break
    assert best
    return best


def _verbatim(terms: list[Term]) -> bytes:
    return b" ".join(term.needle for term in terms)


def _has_whole(text: bytes, term: Term) -> bool:
    return any(is_whole(text, at, at + len(term.needle)) for at in _occurrences(text, term))
