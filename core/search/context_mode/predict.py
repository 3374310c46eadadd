"""What context-mode's search would reply, worked out from its store alone.

The program reorders the results that survive its cut. That changes neither which come back nor their text,
so it is not modelled: results are in the order that decided the cut.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice

from msgspec import Struct

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.search.context_mode.locate import known_sessions
from ctxtop.core.search.context_mode.matches import (
    TRIGRAMS,
    WORDS,
    corrections,
    js_length,
    occurrences,
    spans,
    trigram_terms,
    word_terms,
)
from ctxtop.core.search.context_mode.snapshot import Snapshot, StoredChunk
from ctxtop.core.search.engine import Hit, Match, Reply

# The text of context-mode's search replies: reading real ones, and writing predicted ones.

_MCP_HIT = re.compile(r"^--- \[(?:[^|\n]*\| [\d: -]+ \| )?(.*)\] ---\n### (.*)\n", re.MULTILINE)
_CLI_HIT = re.compile(r"^## \d+\. (.*)\nSource: (.*)\nType: \w+\n(.*)", re.MULTILINE)
_FOOTER = re.compile(r"^(?:> Throttle: call #|⚠ search call #|> \*\*Tip:\*\*|Searchable terms)", re.MULTILINE)


def without_footer(reply: str) -> str:
    return _FOOTER.split(reply, maxsplit=1)[0]


def read_mcp(reply: str) -> tuple[Hit, ...]:
    """The hits of a `ctx_search` reply to one query."""
    parts = _MCP_HIT.split(without_footer(reply))[1:]
    found = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    return tuple(Hit(label, label, None, text.strip(), title=title) for label, title, text in found)


def read_cli(reply: str) -> tuple[Hit, ...]:
    return tuple(Hit(label, label, None, text, title=title) for title, label, text in _CLI_HIT.findall(reply))


def write_cli(query: str, hits: Sequence[Hit], kinds: Sequence[str]) -> str:
    blocks = (
        f"## {number}. {hit.title}\nSource: {hit.source}\nType: {kind}\n{hit.text}"
        for number, (hit, kind) in enumerate(zip(hits, kinds, strict=True), 1)
    )
    return "\n\n".join(blocks) or f"No matches for: {query}"


def write_mcp(query: str, hits: Sequence[Hit]) -> str:
    blocks = (
        f"--- [current-session | {hit.indexed_at:%Y-%m-%d %H:%M} | {hit.source}] ---\n"
        f"### {hit.title}\n\n{hit.text}"
        for hit in hits
    )
    return f"## {query}\n" + ("".join(f"\n{block}\n" for block in blocks).rstrip() or "No results found.")


# How context-mode cuts a chunk's text down for a reply. It counts characters in UTF-16 units.

_REACH = 300


class Snippet(Struct, frozen=True):
    text: str
    shown: tuple[tuple[int, int], ...]
    """The ranges of the chunk's characters that `text` is made of."""


def first_line(text: str, characters: int) -> Snippet:
    line = text[: _advance(text, 0, characters)].partition("\n")[0]
    return Snippet(line, ((0, len(line)),))


def first_words(text: str, characters: int) -> Snippet:
    """The first characters, counted after each run of whitespace has become one space."""
    words = []
    room = characters
    for found in re.finditer(rf"[^\s\ufeff]{{1,{characters + 1}}}", text):
        end = min(found.end(), _advance(text, found.start(), max(room, 0)))
        words.append(text[found.start() : end])
        room -= js_length(words[-1]) + 1
        if end < found.end():
            line = " ".join(words)
            return Snippet(line[: _advance(line, 0, characters)] + "...", ((0, end),))
    return Snippet(" ".join(words), ((0, len(text)),))


def around(text: str, starts: Iterable[int], characters: int) -> Snippet:
    """The whole text if it fits. Else what surrounds each of `starts` or, if there are none, its start."""
    fitting = _advance(text, 0, characters)
    if fitting == len(text):
        return Snippet(text, ((0, len(text)),))
    shown = tuple(_windows(text, starts, characters)) or ((0, fitting),)
    parts = (
        f"{'…' if start else ''}{text[start:end]}{'…' if end < len(text) else ''}" for start, end in shown
    )
    return Snippet("\n\n".join(parts), shown)


def _windows(text: str, starts: Iterable[int], budget: int) -> Iterator[tuple[int, int]]:
    """The text around each match, from the top, with overlaps joined, until the budget is spent."""
    begin = end = None
    for start in starts:
        left = _advance(text, start, -_REACH)
        if begin is not None and end is not None and left > end:
            yield begin, end
            budget -= js_length(text[begin:end])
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


# The predicted reply.

_FUSION_DAMPING = 60


class Route(Struct, frozen=True):
    """One of the ways to ask the program. They share the matching, and differ in how much they show."""

    name: str
    title: str
    results: int
    characters: int


CLI = Route("cli", "context-mode CLI", 3, 500)
MCP = Route("mcp", "context-mode MCP", 2, 1500)
INTENT = Route("intent", "context-mode intent preview", 5, 120)
BATCH = Route("batch", "context-mode batch", 3, 3000)
_ROUTES = {route.name: route for route in (CLI, MCP, INTENT, BATCH)}


def route_named(name: str | None) -> Route:
    if name is not None and name not in _ROUTES:
        raise CtxtopError(f"context-mode has no route called {name}. Choose from {', '.join(_ROUTES)}.")
    return _ROUTES[name or MCP.name]


class SearchRequest(Struct, frozen=True):
    query: str
    limit: int | None = None
    source: str = ""
    """A part of the label."""
    kind: str = ""
    """`code` or `prose`."""

    def covers(self, chunk: StoredChunk) -> bool:
        return self.source.lower() in chunk.source.label.lower() and self.kind in ("", chunk.kind)


class Prediction:
    """One search, step by step as the program makes it. Valid for as long as its snapshot is."""

    def __init__(self, snapshot: Snapshot, route: Route, request: SearchRequest) -> None:
        self.snapshot = snapshot
        self.route = route
        self.request = request
        self._sessions = known_sessions(snapshot.path) if route is MCP else None
        self.limit = request.limit or route.results
        if route is not CLI:
            self.limit = min(self.limit, route.results)
        self.terms: dict[str, list[str]] = {WORDS: [], TRIGRAMS: []}
        """What each table was asked for in the end."""
        self.corrections: dict[str, str] = {}
        """Words that the program respelled without saying so."""
        self.ranking: dict[StoredChunk, str] = {}
        """The candidates, best first, each with the first table that offered it."""
        self.taken_for_option = route is CLI and request.query.startswith("--")
        if not self.taken_for_option:
            self._search()
        self.results = {chunk: self._snippet(chunk) for chunk in islice(self.ranking, self.limit)}

    def hides(self, chunk: StoredChunk) -> bool:
        """Whether the chunk was stored by a session that the plugin's server does not know."""
        return self._sessions is not None and bool(chunk.session) and chunk.session not in self._sessions

    @cached_property
    def ranks(self) -> dict[int, int]:
        """Each matching rowid's rank, from 1: the candidates, then the rest as their table scored them."""
        rowids = [chunk.rowid for chunk in self.ranking]
        for table, asked in self.terms.items():
            rowids += self.snapshot.ranked(table, asked)
        return {rowid: rank for rank, rowid in enumerate(dict.fromkeys(rowids), 1)}

    def reply(self, words: list[str]) -> Reply:
        """Each hit names those of the `words` that its chunk lacks."""
        query = self.request.query
        hits = tuple(self._hit(chunk, words) for chunk in self.results)
        if self.route is CLI:
            text = write_cli(query, hits, [chunk.kind for chunk in self.results])
        else:
            text = write_mcp(query, hits)
        notes = tuple(
            f"context-mode searches for “{new}” in place of “{old}”, and does not say so."
            for old, new in self.corrections.items()
            if hits
        )
        return Reply(query, self.route.name, hits, text, matched_chunks=len(self.ranks), notes=notes)

    def _search(self) -> None:
        self._rank(self.request.query)
        if not self.ranking:
            spellings = corrections(self.snapshot.connection, self.request.query)
            self.corrections = {word: spelling for word, spelling in spellings.items() if word != spelling}
            if self.corrections:
                self._rank(" ".join(spellings.values()))

    def _rank(self, query: str) -> None:
        """Fuses each table's best rows by reciprocal rank."""
        self.terms = {WORDS: word_terms(query), TRIGRAMS: trigram_terms(query)}
        scores: dict[tuple[str, str], float] = {}
        offered: dict[tuple[str, str], tuple[StoredChunk, str]] = {}
        for table, asked in self.terms.items():
            rows = filter(self.request.covers, self.snapshot.chunks(self.snapshot.ranked(table, asked)))
            for place, chunk in enumerate(islice(rows, max(2 * self.limit, 10)), 1):
                offered.setdefault(chunk.identity, (chunk, table))
                scores[chunk.identity] = scores.get(chunk.identity, 0) + 1 / (_FUSION_DAMPING + place)
        fused = (offered[identity] for identity in sorted(scores, key=scores.__getitem__, reverse=True))
        self.ranking = {chunk: table for chunk, table in fused if not self.hides(chunk)}

    def _snippet(self, chunk: StoredChunk) -> Snippet:
        whole = self.snapshot.text(chunk)
        characters = self.route.characters
        text = whole.partition("\0")[0]  # The program's SQLite driver stops reading at a NUL.
        if self.route is CLI:
            return first_words(text, characters)
        if self.route is INTENT:
            return first_line(text, characters)
        return around(text, self._match_starts(self.ranking[chunk], whole, text), characters)

    def _match_starts(self, table: str, whole: str, text: str) -> Iterator[int]:
        """Where a table matches in a chunk or, if only the title matched, where the query's words stand."""
        matches = spans(whole, table, self.terms[table])
        if first := next(matches, None):
            matches = chain([first], matches)
        else:
            matches = occurrences(text, [word for word in self.request.query.split() if len(word) >= 3])
        for start, _ in matches:
            yield min(start, len(text))

    def _hit(self, chunk: StoredChunk, words: list[str]) -> Hit:
        missing = tuple(word for word in words if chunk.rowid not in self.snapshot.holding(word))
        matched = [word for word in words if chunk.rowid in self.snapshot.matching(WORDS, [word])]
        match: Match
        if self.corrections or any(word in matched for word in missing):
            match = "approximate"
        elif missing:
            match = "partial"
        else:
            match = "words" if matched == words else "part"
        return self.snapshot.hit(chunk, self.results[chunk].text, match, missing)
