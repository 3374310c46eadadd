"""The lines that match, in file order: those with every keyword, or those that a regular expression finds."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from msgspec import Struct, field

from ctxtop.core.base.decoding import clean
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.search.index.chunks import Corpus, Holders, IndexedChunk
from ctxtop.core.search.matcher import Query, Term, checked_text

# A ranked search counts the lines of this many chunks, about 32 MB, and beyond that says "at least".
COUNTED_CHUNKS = 8192
_PATTERN_SECONDS = 2


class Line(NamedTuple):
    chunk: IndexedChunk
    place: int  # Among the chunk's lines, from 0.

    @property
    def number(self) -> int:
        return self.chunk.line + self.place


class Tally(Struct):
    """The matching lines of one source."""

    count: int = 0
    head: list[Line] = field(default_factory=list)  # The first few.
    last: Line | None = None
    chunks: list[int] = field(default_factory=list)

    @property
    def superseded(self) -> bool:
        return bool(self.head[0].chunk.superseded)

    def add(self, chunk: IndexedChunk, places: list[int], keep: int) -> None:
        if places and self.last and self.last.number == chunk.line + places[0]:
            places = places[1:]  # A long line goes on from one chunk into the next.
        if places:
            self.count += len(places)
            self.head += (Line(chunk, place) for place in islice(places, keep - len(self.head)))
            self.last = Line(chunk, places[-1])
            self.chunks.append(chunk.id)


class Tallies(Struct):
    """By source, in the order in which they were stored."""

    matching: dict[int, Tally] = field(default_factory=dict)
    verbatim: dict[int, Tally] = field(default_factory=dict)  # Only the lines with the query as a phrase.
    complete: bool = True  # False if only the two ends of some source were counted.

    @property
    def current(self) -> dict[int, Tally]:
        """`matching`, without earlier versions."""
        return {source: tally for source, tally in self.matching.items() if not tally.superseded}

    def in_file_order(self) -> Iterator[Line]:
        """Earlier versions come last."""
        tallies = sorted(self.matching.values(), key=lambda tally: tally.superseded)
        return (line for tally in tallies for line in tally.head)


def lines_for(limit: int) -> int:
    """How many lines to keep of a source, given that one hit can be a stack trace with many of them."""
    return 30 * limit


def word_lines(
    corpus: Corpus, query: Query, holders: dict[Term, Holders], *, keep: int, count_all: bool
) -> Tallies:
    """The lines that have every keyword. Each tally keeps the first `keep` of them."""
    terms = sorted(holders, key=lambda term: len(holders[term].anywhere))
    # `500` is not counted in `15003`, unless it stands alone nowhere.
    alone = {term: Query(term.word).phrase for term in terms if term.slight and holders[term].whole}
    ids = set.intersection(
        *(holders[term].whole if term in alone else holders[term].anywhere for term in terms)
    )
    chunks = corpus.chunks(ids) if count_all else _ends(corpus.chunks(ids))
    tallies = Tallies(complete=len(chunks) == len(ids))
    has_phrase = len(query.terms) > 1 or any(each.exact != each.anywhere for each in holders.values())
    for chunk in chunks:
        folded = corpus.folded(chunk.id)
        lines = folded.split(b"\n")
        places = list(range(len(lines)))
        for term in terms:
            needle, root = term.needle, term.root
            if term in alone and not holders[term].forms - {needle}:
                places = [at for at in places if alone[term].search(lines[at])]
            elif term in alone:
                places = [at for at in places if root in lines[at] and term.stands_in(lines[at])]
            else:
                places = [at for at in places if lines[at].find(root) >= 0]
                if root != needle:
                    places = [at for at in places if term.found_in(lines[at])]
        _note(tallies.matching, chunk, places, keep)
        if places and has_phrase and query.phrase.search(folded):
            _note(tallies.verbatim, chunk, [at for at in places if query.phrase.search(lines[at])], keep)
    return tallies


def _note(tallies: dict[int, Tally], chunk: IndexedChunk, places: list[int], keep: int) -> None:
    if places:
        tallies.setdefault(chunk.source, Tally()).add(chunk, places, keep)


def _ends(chunks: list[IndexedChunk]) -> list[IndexedChunk]:
    """No more than can be counted quickly. Small sources are taken whole, and large ones at both ends."""
    if len(chunks) <= COUNTED_CHUNKS:
        return chunks
    by_source: dict[int, list[IndexedChunk]] = {}
    for chunk in chunks:
        by_source.setdefault(chunk.source, []).append(chunk)
    taken: list[IndexedChunk] = []
    for done, own in enumerate(sorted(by_source.values(), key=len)):
        half = max((COUNTED_CHUNKS - len(taken)) // (len(by_source) - done) // 2, 1)
        taken += own if len(own) <= 2 * half else own[:half] + own[-half:]
    return sorted(taken)


class LinePattern:
    """A regular expression for single lines. Case counts only if the expression has a capital letter."""

    def __init__(self, text: str) -> None:
        import regex  # Unlike `re`, it can give up on an expression that would never finish.

        self.text = text = checked_text(text)
        literal = re.sub(r"\\[pP]\{\w*\}|\\.|\(\?P", "", text)
        flags = regex.MULTILINE | (regex.IGNORECASE if literal == literal.lower() else 0)
        try:
            self._search = regex.compile(text, flags).search
        except (regex.error, RecursionError, OverflowError) as error:
            raise CtxtopError(f"The query is not a regular expression: {error}.") from error
        # These see past the end of a line, so they may fail on a chunk that has a matching line.
        self._line_only = bool(re.search(r"\\[AZz]|\(\?<?!", text))

    def span_in(self, text: str) -> tuple[int, int] | None:
        try:
            found = self._search(text, timeout=_PATTERN_SECONDS)
        except TimeoutError as error:
            raise CtxtopError(
                "The regular expression takes too long. Avoid repeats within repeats."
            ) from error
        return found.span() if found else None

    def lines(self, corpus: Corpus, *, keep: int) -> Tallies:
        tallies = Tallies()
        for chunk in corpus.all_chunks():
            text = clean(corpus.text(chunk)).replace("\r\n", "\n").removesuffix("\n")
            if self._line_only or self.span_in(text):
                places = [at for at, line in enumerate(text.split("\n")) if self.span_in(line)]
                _note(tallies.matching, chunk, places, keep)
        return tallies
