"""Follows each word of a query through one predicted search, and names what stopped it."""

from enum import Enum, auto
from itertools import accumulate, chain, pairwise

from msgspec import Struct

from ctxtop.core.search.context_mode.matches import WORDS, contains, occurrences, spans, tokens
from ctxtop.core.search.context_mode.predict import CLI, INTENT, Prediction
from ctxtop.core.search.context_mode.snapshot import StoredChunk
from ctxtop.core.search.context_mode.terms import was_dropped
from ctxtop.core.search.traces import WordEvidence, WordPlace

# A word in more chunks than this is common, and its exact count changes no conclusion.
_CHUNKS_EXAMINED = 50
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


class StoredWord(Struct, frozen=True):
    """What became of the chunk that came nearest to showing a word."""

    chunk: StoredChunk
    place: WordPlace
    obstacle: Obstacle | None
    """None if the reply shows the word."""
    occurrences: int
    """In the chunk. A lower bound in a giant one."""
    shown_occurrences: int
    returned_chunks: int
    same_title_chunks: int
    """Other chunks with the word that a returned chunk's title hides."""


def follow(
    prediction: Prediction, word: str, only: frozenset[int] | None = None
) -> tuple[WordEvidence, StoredWord | None]:
    """A word's way through the search. With `only`, it counts only where it comes from those sources."""
    snapshot = prediction.snapshot
    holders = snapshot.holding(word)
    if only is not None and len(only) < len(snapshot.sources):
        holders = [chunk.rowid for chunk in snapshot.chunks(holders) if chunk.source.id in only]
    stored = _stored_word(prediction, word, holders)
    term = WordEvidence(
        term=word,
        tokens=tokens(word) if _terms_for(word, prediction.terms[WORDS]) else [],
        index_hits=snapshot.frequency(word),
        index_chunks=len(snapshot.matching(WORDS, [word])),
        stored_chunks=len(holders) if stored else 0,
        place=stored.place if stored else None,
        in_reply=stored is not None and stored.obstacle is None,
    )
    return term, stored


def _stored_word(prediction: Prediction, word: str, holders: list[int]) -> StoredWord | None:
    snapshot = prediction.snapshot
    results = prediction.results
    returned = [chunk for chunk in results if chunk.rowid in holders]
    showing = [chunk for chunk in returned if contains(f"{chunk.title}\n{results[chunk].text}", word)]
    chunk = (showing or returned)[0] if returned else _nearest(prediction, holders)
    if chunk is None:
        return None

    text = snapshot.text(chunk)
    cut = results[chunk].shown if returned else ()
    shown = [start + at for start, end in cut for at, _ in occurrences(text[start:end], [word])]
    at = shown[0] if shown else next(occurrences(text, [word]), (0, 0))[0]
    byte = _bytes_before(text, {at, len(text), *chain(*cut)})
    place = WordPlace(
        source=chunk.source.label,
        chunk=chunk.rowid,
        chunk_size=byte[len(text)],
        byte_in_chunk=byte[at],
        byte=None,
        line=None,
        rank=prediction.ranks.get(chunk.rowid),
        returned=bool(returned),
        cut=[(byte[start], byte[end]) for start, end in cut],
    )
    if showing:
        obstacle = None
    elif returned:
        obstacle = _what_cut_it(prediction, chunk, at, word)
    else:
        obstacle = _what_kept_it_out(prediction, chunk, word)
    titles = {other.identity for other in returned}
    twins = sum(other.identity in titles for other in snapshot.chunks(holders[:_CHUNKS_EXAMINED]))
    counted = text[max(0, at - _COUNTED_CHARACTERS) : at + _COUNTED_CHARACTERS]
    return StoredWord(
        chunk=chunk,
        place=place,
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


def _terms_for(word: str, asked: list[str]) -> list[str]:
    """The terms that a word of the query became."""
    return [term for term in asked if contains(term, word) or contains(word, term)]


def _nearest(prediction: Prediction, holders: list[int]) -> StoredChunk | None:
    """Of the chunks with the word, none of which was returned, the one that came nearest."""
    ranks = prediction.ranks
    chunks = prediction.snapshot.chunks
    best_first = sorted(holders, key=lambda rowid: ranks.get(rowid, len(ranks) + 1))
    covered = filter(prediction.request.covers, chunks(best_first))
    return next((chunk for chunk in covered if not prediction.hides(chunk)), next(chunks(best_first), None))


def _what_kept_it_out(prediction: Prediction, chunk: StoredChunk, word: str) -> Obstacle:
    if prediction.taken_for_option:
        return Obstacle.TAKEN_FOR_OPTION
    if not prediction.request.covers(chunk):
        return Obstacle.FILTER
    if prediction.hides(chunk):
        return Obstacle.SESSION
    if was_dropped(word, prediction.request.query):
        return Obstacle.TERM_DROPPED
    if chunk.rowid not in prediction.ranks:
        return Obstacle.UNMATCHED
    if any(other.identity == chunk.identity and other != chunk for other in prediction.ranking):
        return Obstacle.SAME_TITLE
    return Obstacle.RANK


def _what_cut_it(prediction: Prediction, chunk: StoredChunk, at: int, word: str) -> Obstacle:
    text = prediction.snapshot.text(chunk)
    # The trigram table skips NULs, so it also matches UTF-16 text, in which the word has no one place.
    if "\0" in (text[:at] if contains(text[at : at + len(word)], word) else text):
        return Obstacle.NUL
    if prediction.route is CLI:
        return Obstacle.START_ONLY
    if prediction.route is INTENT:
        return Obstacle.FIRST_LINE_ONLY
    table = prediction.ranking[chunk]
    nearby = text[max(0, at - 200) : at + len(word) + 200]
    is_located = any(spans(nearby, table, _terms_for(word, prediction.terms[table])))
    return Obstacle.SNIPPET_SPENT if is_located else Obstacle.UNLOCATED
