"""What context-mode's search would reply, worked out from its store alone.

The program reorders the results that survive its cut. That changes neither which come back nor their text,
so it is not modelled: results are in the order that decided the cut.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

from ctxtop.core.search.context_mode import terms
from ctxtop.core.search.context_mode.events import known_sessions
from ctxtop.core.search.context_mode.matches import TRIGRAMS, WORDS, occurrences, spans
from ctxtop.core.search.context_mode.snapshot import Snapshot, StoredChunk

_FUSION_DAMPING = 60
_REACH = 300


@dataclass(frozen=True)
class Route:
    """One of the ways to ask the program. They share the matching, and differ in how much they show."""

    name: str
    title: str
    results: int
    characters: int


CLI = Route("cli", "context-mode CLI", 3, 500)
MCP = Route("mcp", "context-mode MCP", 2, 1500)
INTENT = Route("intent", "context-mode intent preview", 5, 120)
BATCH = Route("batch", "context-mode batch", 3, 3000)
ROUTES = {route.name: route for route in (CLI, MCP, INTENT, BATCH)}


@dataclass(frozen=True)
class SearchRequest:
    query: str
    limit: int | None = None
    source: str = ""
    """A part of the label."""
    kind: str = ""
    """`code` or `prose`."""


@dataclass(frozen=True)
class PredictedChunk:
    chunk: StoredChunk
    table: str
    """The first table that offered it. Only that table's matches are looked for in its text."""


@dataclass(frozen=True)
class PredictedHit:
    chunk: StoredChunk
    text: str
    shown: tuple[tuple[int, int], ...]
    """The ranges of the chunk's characters that `text` is made of."""


@dataclass(frozen=True)
class Prediction:
    route: Route
    limit: int
    terms: dict[str, list[str]]
    """What each table was asked for in the end."""
    corrections: dict[str, str]
    """Words that the program respelled without saying so."""
    ranking: tuple[PredictedChunk, ...]
    """The candidates, best first. The first `limit` are returned."""
    results: tuple[PredictedHit, ...]


def predict(snapshot: Snapshot, route: Route, request: SearchRequest) -> Prediction:
    if route is CLI and request.query.startswith("--"):
        return Prediction(route, 0, {WORDS: [], TRIGRAMS: []}, {}, (), ())  # Taken for an option.
    limit = request.limit or route.results
    limit = limit if route is CLI else min(limit, route.results)
    sessions = known_sessions(snapshot.path) if route is MCP else None
    asked, ranking = _rank(snapshot, request, limit, sessions)
    changed = {}
    if not ranking:
        spellings = terms.corrections(snapshot.connection, request.query)
        if changed := {word: spelling for word, spelling in spellings.items() if word != spelling}:
            asked, ranking = _rank(
                snapshot, replace(request, query=" ".join(spellings.values())), limit, sessions
            )
    results = tuple(_cut(snapshot, route, each, asked[each.table], request.query) for each in ranking[:limit])
    return Prediction(route, limit, asked, changed, tuple(ranking), results)


def passes_filters(chunk: StoredChunk, request: SearchRequest) -> bool:
    return request.source.lower() in chunk.source.label.lower() and request.kind in ("", chunk.kind)


def in_sessions(chunk: StoredChunk, sessions: frozenset[str] | None) -> bool:
    return sessions is None or not chunk.session or chunk.session in sessions


def _rank(
    snapshot: Snapshot, request: SearchRequest, limit: int, sessions: frozenset[str] | None
) -> tuple[dict[str, list[str]], list[PredictedChunk]]:
    """Each table's best rows, fused by reciprocal rank."""
    asked = {WORDS: terms.word_terms(request.query), TRIGRAMS: terms.trigram_terms(request.query)}
    scores: dict[tuple[str, str], float] = {}
    chunks: dict[tuple[str, str], PredictedChunk] = {}
    for table, wanted in asked.items():
        rows = snapshot.chunks(snapshot.ranked(table, wanted))
        best = islice((row for row in rows if passes_filters(row, request)), max(2 * limit, 10))
        for place, chunk in enumerate(best, 1):
            chunks.setdefault(chunk.identity, PredictedChunk(chunk, table))
            scores[chunk.identity] = scores.get(chunk.identity, 0) + 1 / (_FUSION_DAMPING + place)
    fused = sorted(chunks.values(), key=lambda each: -scores[each.chunk.identity])
    return asked, [each for each in fused if in_sessions(each.chunk, sessions)]


def _cut(
    snapshot: Snapshot, route: Route, candidate: PredictedChunk, asked: list[str], query: str
) -> PredictedHit:
    chunk = candidate.chunk
    whole = snapshot.text(chunk)
    text = whole.partition("\0")[0]  # The program's SQLite driver stops reading at a NUL.
    if route is CLI:
        return _start(chunk, text, route.characters)
    if route is INTENT:
        line = text[: _advance(text, 0, route.characters)].partition("\n")[0]
        return PredictedHit(chunk, line, ((0, len(line)),))
    if _advance(text, 0, route.characters) == len(text):
        return PredictedHit(chunk, text, ((0, len(text)),))
    starts: Iterator[int] = (min(start, len(text)) for start, _ in spans(whole, candidate.table, asked))
    first = next(starts, None)
    starts = _literal_starts(text, query) if first is None else chain([first], starts)
    shown = tuple(_windows(text, starts, route.characters)) or ((0, _advance(text, 0, route.characters)),)
    parts = ("…" * (start > 0) + text[start:end] + "…" * (end < len(text)) for start, end in shown)
    return PredictedHit(chunk, "\n\n".join(parts), shown)


def _start(chunk: StoredChunk, text: str, characters: int) -> PredictedHit:
    """The first characters, counted after each run of whitespace has become one space."""
    words, room, end = [], characters, 0
    for found in re.finditer(rf"[^\s\ufeff]{{1,{characters + 1}}}", text):
        end = min(found.end(), _advance(text, found.start(), max(room, 0)))
        words.append(text[found.start() : end])
        room -= terms.js_length(words[-1]) + 1
        if end < found.end():
            line = " ".join(words)
            return PredictedHit(chunk, line[: _advance(line, 0, characters)] + "...", ((0, end),))
    return PredictedHit(chunk, " ".join(words), ((0, len(text)),))


def _literal_starts(text: str, query: str) -> Iterator[int]:
    """Used when only the title matched."""
    return (start for start, _ in occurrences(text, [word for word in query.split() if len(word) >= 3]))


def _windows(text: str, starts: Iterable[int], budget: int) -> Iterator[tuple[int, int]]:
    """The text around each match, from the top, with overlaps joined, until the budget is spent."""
    begin = end = None
    for start in starts:
        left = _advance(text, start, -_REACH)
        if begin is not None and end is not None and left > end:
            yield begin, end
            budget -= terms.js_length(text[begin:end])
            begin = None
        begin = left if begin is None else begin
        end = _advance(text, start, _REACH)
        if end >= (last := _advance(text, begin, budget)):
            end = last
            break
    if begin is not None and end is not None and end > begin:
        yield begin, end


def _advance(text: str, start: int, units: int) -> int:
    """The index that lies so many UTF-16 units from `start`, or the nearer end of the text."""
    stretch = text[start : start + units] if units >= 0 else text[max(0, start + units) : start][::-1]
    if not stretch.isascii():
        stretch = stretch.encode("utf-16-le")[: 2 * abs(units)].decode("utf-16-le", "ignore")
    return start + len(stretch) if units >= 0 else start - len(stretch)
