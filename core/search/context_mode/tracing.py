"""Follows each word of a query through one predicted search, and names what stopped it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import accumulate, chain, islice, pairwise

from ctxtop.core.search.context_mode import replies
from ctxtop.core.search.context_mode.events import known_sessions
from ctxtop.core.search.context_mode.matches import TRIGRAMS, WORDS, contains, occurrences, spans, tokens
from ctxtop.core.search.context_mode.predict import (
    CLI,
    INTENT,
    MCP,
    PredictedHit,
    Prediction,
    SearchRequest,
    in_sessions,
    passes_filters,
)
from ctxtop.core.search.context_mode.snapshot import Snapshot, StoredChunk
from ctxtop.core.search.context_mode.terms import was_dropped
from ctxtop.core.search.engine import Hit, Match, Place, Reply, TermTrace

# A word in more chunks than this is common, and its exact count changes no conclusion.
CHUNKS_EXAMINED = 50
_COUNTED_CHARACTERS = 1_000_000


class Obstacle(Enum):
    FILTER = auto()
    SESSION = auto()
    TAKEN_FOR_OPTION = auto()
    TERM_DROPPED = auto()
    UNMATCHED = auto()
    SAME_TITLE = auto()
    RANK = auto()
    NUL = auto()
    START_ONLY = auto()
    FIRST_LINE_ONLY = auto()
    UNLOCATED = auto()
    SNIPPET_SPENT = auto()


@dataclass(frozen=True, slots=True)
class WordTrace(TermTrace):
    """A term's trace, with the facts that only context-mode's search has."""

    chunk: StoredChunk | None = None
    obstacle: Obstacle | None = None
    occurrences: int = 0
    """In the chunk of `place`. A lower bound in a giant chunk."""
    shown_occurrences: int = 0
    returned_chunks: int = 0
    same_title_chunks: int = 0
    """Other chunks with the term that a returned chunk's title hides."""


def reply_of(snapshot: Snapshot, prediction: Prediction, query: str, words: list[str]) -> Reply:
    hits = tuple(_hit(snapshot, prediction, result, words) for result in prediction.results)
    kinds = [result.chunk.kind for result in prediction.results]
    text = (
        replies.write_cli(query, hits, kinds) if prediction.route is CLI else replies.write_mcp(query, hits)
    )
    matched = {rowid for table, asked in prediction.terms.items() for rowid in snapshot.ranked(table, asked)}
    notes = tuple(
        f"context-mode searches for “{new}” in place of “{old}”, and does not say so."
        for old, new in prediction.corrections.items()
        if hits
    )
    return Reply(query, prediction.route.name, hits, text, len(matched), notes)


def _hit(snapshot: Snapshot, prediction: Prediction, result: PredictedHit, words: list[str]) -> Hit:
    chunk = result.chunk
    missing = tuple(word for word in words if chunk.rowid not in snapshot.holding(word))
    respelled = prediction.corrections or any(chunk.rowid in snapshot.matching(WORDS, [w]) for w in missing)
    match: Match = "approximate" if respelled else "partial" if missing else "words"
    if match == "words" and any(chunk.rowid not in snapshot.matching(WORDS, [word]) for word in words):
        match = "part"
    return hit_from(snapshot, chunk, result.text, match, missing)


def hit_from(
    snapshot: Snapshot, chunk: StoredChunk, text: str, match: Match, missing: tuple[str, ...]
) -> Hit:
    source = chunk.source
    return Hit(
        source.label,
        source.label,
        source.sha256 or None,
        text,
        match,
        missing,
        chunk.title,
        chunk.rowid,
        indexed_at=source.indexed_at,
        file_state=snapshot.file_state(source),
    )


def sight(
    snapshot: Snapshot,
    prediction: Prediction,
    request: SearchRequest,
    word: str,
    only: frozenset[int] | None = None,
) -> WordTrace:
    """With `only`, the word counts only where it comes from those sources."""
    holders = snapshot.holding(word)
    if only is not None and len(only) < len(snapshot.sources):
        holders = [chunk.rowid for chunk in snapshot.chunks(holders) if chunk.source.id in only]
    stems = tokens(word)
    asked = any(contains(word, term) or contains(term, word) for term in prediction.terms[WORDS])
    index_chunks = len(snapshot.matching(WORDS, [word]))
    index_hits = snapshot.frequency(word)
    held = set(holders)
    returned = [result for result in prediction.results if result.chunk.rowid in held]
    showing = next((each for each in returned if contains(f"{each.chunk.title}\n{each.text}", word)), None)
    facts = WordTrace(
        word, tuple(stems) if asked else (), index_hits, index_chunks, len(holders), None, showing is not None
    )
    result = showing or next(iter(returned), None)
    order = _order(snapshot, prediction)
    chunk = result.chunk if result else _nearest(snapshot, prediction, request, holders, order)
    if chunk is None:
        return replace(facts, stored_chunks=0)

    text = snapshot.text(chunk)
    cut = result.shown if result else ()
    shown = [start + at for start, end in cut for at, _ in occurrences(text[start:end], [word])]
    at = shown[0] if shown else next(occurrences(text, [word]), (0, 0))[0]
    byte = _bytes_before(text, {at, len(text), *chain(*cut)})
    place = Place(
        chunk.source.label,
        chunk.rowid,
        byte[len(text)],
        byte[at],
        rank=order.get(chunk.rowid),
        returned=result is not None,
        cut=tuple((byte[start], byte[end]) for start, end in cut),
    )
    titles = {each.chunk.identity for each in returned}
    twins = sum(each.identity in titles for each in snapshot.chunks(holders[:CHUNKS_EXAMINED]))
    counted = text[max(0, at - _COUNTED_CHARACTERS) : at + _COUNTED_CHARACTERS]
    if showing:
        obstacle = None
    elif result:
        obstacle = _what_cut_it(prediction, chunk, text, at, word)
    else:
        obstacle = _what_kept_it_out(snapshot, prediction, request, chunk, word, place.rank)
    return replace(
        facts,
        place=place,
        chunk=chunk,
        obstacle=obstacle,
        occurrences=counted.lower().count(word.lower()),
        shown_occurrences=len(shown),
        returned_chunks=len(returned),
        same_title_chunks=max(0, twins - len(returned)),
    )


def _bytes_before(text: str, places: set[int]) -> dict[int, int]:
    """Each character index as a byte offset, in one pass over the text."""
    if text.isascii():
        return {place: place for place in places}
    ordered = sorted(places)
    sizes = (len(text[start:end].encode()) for start, end in pairwise([0, *ordered]))
    return dict(zip(ordered, accumulate(sizes), strict=True))


def _order(snapshot: Snapshot, prediction: Prediction) -> dict[int, int]:
    """Every matching chunk's rank: the fused candidates, then the rest as their table scored them."""
    rowids = [candidate.chunk.rowid for candidate in prediction.ranking]
    for table in (WORDS, TRIGRAMS):
        rowids += snapshot.ranked(table, prediction.terms[table])
    return {rowid: rank for rank, rowid in enumerate(dict.fromkeys(rowids), 1)}


def _nearest(
    snapshot: Snapshot,
    prediction: Prediction,
    request: SearchRequest,
    holders: list[int],
    order: dict[int, int],
) -> StoredChunk | None:
    """The chunk with the word that came nearest to being returned."""

    def best_first() -> Iterator[StoredChunk]:
        return snapshot.chunks(sorted(holders, key=lambda rowid: order.get(rowid, len(order) + 1)))

    sessions = known_sessions(snapshot.path) if prediction.route is MCP else None
    visible = (each for each in best_first() if passes_filters(each, request) and in_sessions(each, sessions))
    return next(visible, None) or next(best_first(), None)


def _what_kept_it_out(
    snapshot: Snapshot,
    prediction: Prediction,
    request: SearchRequest,
    chunk: StoredChunk,
    word: str,
    rank: int | None,
) -> Obstacle:
    if not prediction.limit:
        return Obstacle.TAKEN_FOR_OPTION
    if not passes_filters(chunk, request):
        return Obstacle.FILTER
    if prediction.route is MCP and not in_sessions(chunk, known_sessions(snapshot.path)):
        return Obstacle.SESSION
    if was_dropped(word, request.query):
        return Obstacle.TERM_DROPPED
    if rank is None:
        return Obstacle.UNMATCHED
    if any(each.chunk.identity == chunk.identity and each.chunk != chunk for each in prediction.ranking):
        return Obstacle.SAME_TITLE
    return Obstacle.RANK


def _what_cut_it(prediction: Prediction, chunk: StoredChunk, text: str, at: int, word: str) -> Obstacle:
    # The trigram table skips NULs, so it also matches UTF-16 text, in which the word has no one place.
    if "\0" in (text[:at] if contains(text[at : at + len(word)], word) else text):
        return Obstacle.NUL
    if prediction.route is CLI:
        return Obstacle.START_ONLY
    if prediction.route is INTENT:
        return Obstacle.FIRST_LINE_ONLY
    table = next(each.table for each in prediction.ranking if each.chunk == chunk)
    asked = [term for term in prediction.terms[table] if contains(term, word) or contains(word, term)]
    nearby = text[max(0, at - 200) : at + len(word) + 200]
    located = any(islice(spans(nearby, table, asked), 1))
    return Obstacle.SNIPPET_SPENT if located else Obstacle.UNLOCATED
