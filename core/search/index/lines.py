"""The lines that match, in file order: those with every keyword, or those that a regular expression finds."""

import re
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import NamedTuple

from msgspec import Struct, field

from ctxtop.core.base.decoding import ESCAPE, clean
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.text import byte_size
from ctxtop.core.search.index.chunks import Corpus, IndexedChunk, Postings
from ctxtop.core.search.matcher import Query, Term, checked_text

# A ranked search counts the lines of this many chunks, about 32 MB, and beyond that says "at least".
COUNTED_CHUNKS = 8192
_PATTERN_SECONDS = 2  # For a line or a chunk, and again for each `_LONG_LINE` characters of it.
_LONG_LINE = 10_000_000
_LONGEST_LINE = 256_000_000  # In bytes. A regular expression needs the whole line in memory.
_LARGEST_PATTERN = 100_000  # In parts, with its repeats written out, as compiling writes them.

_PATTERN_PART = re.compile(
    r"\\[pPN]\{[^}]*\}|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?\#[^)]*\)"  # An escape, a class or a comment.
    r"|\{(?!\})(?P<least>\d*)(?P<open>,\d*)?\}|.",  # A counted repeat, or any other character.
    re.DOTALL,
)
# Anchors of the whole text, look-arounds and possessive repeats can fail on a chunk that has a matching line.
_SEES_OTHER_LINES = re.compile(r"\\[AZzG]|\(\?[^:P]|\(\*|[*+?}]\+")


class Line(NamedTuple):
    chunk: IndexedChunk
    place: int  # Among the chunk's lines, from 0.
    match: tuple[int, int] | None = None  # Its columns in the chunk, if the line is longer than a chunk.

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

    def add(
        self, chunk: IndexedChunk, places: list[int], keep: int, match: tuple[int, int] | None = None
    ) -> None:
        if places and self.last and self.last.number == chunk.line + places[0]:
            places = places[1:]  # A long line goes on from one chunk into the next.
        if places:
            self.count += len(places)
            self.head += (Line(chunk, place, match) for place in islice(places, keep - len(self.head)))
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
    corpus: Corpus, query: Query, holders: dict[Term, Postings], *, keep: int, count_all: bool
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
    has_phrase = len(query.terms) > 1 or any(found.exact != found.anywhere for found in holders.values())
    for chunk in chunks:
        folded = corpus.folded(chunk.id)
        lines = folded.split(b"\n")
        places = list(range(len(lines)))
        for term in terms:
            needle = term.needle
            root = term.root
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

        self.text = checked_text(text)
        if _written_out_size(self.text) > _LARGEST_PATTERN:
            raise CtxtopError(
                f"The regular expression is too large: its repeats come to more than {_LARGEST_PATTERN:,} "
                "parts. Use smaller counts, or + and *."
            )
        literal = re.sub(r"\\[pP]\{\w*\}|\\.|\(\?P", "", self.text)
        flags = regex.MULTILINE | (regex.IGNORECASE if literal == literal.lower() else 0)
        # To `re`, the `{e}` in `failed: {e}` is text. This library would take it for a fuzzy match.
        source = _PATTERN_PART.sub(lambda part: r"\{" if part[0] == "{" else part[0], self.text)
        self._can_pass_over_chunks = not _SEES_OTHER_LINES.search(self.text)
        if self._can_pass_over_chunks:
            source = _with_one_try_a_line(source)
        try:
            self._search = regex.compile(source, flags).search
        except (regex.error, RecursionError, OverflowError, ValueError) as error:
            raise CtxtopError(f"The query is not a regular expression: {error}.") from error

    def span_in(self, line: str) -> tuple[int, int] | None:
        """The columns of the first match in a line as it is stored, with any colour codes."""
        span = self._find(clean(line).removesuffix("\r"))
        return span and (_stored_column(line, span[0]), _stored_column(line, span[1]))

    def lines(self, corpus: Corpus, *, keep: int) -> Tallies:
        tallies = Tallies()
        pieces: list[IndexedChunk] = []  # The chunks of a long line, until its end comes.
        for chunk in sorted(corpus.all_chunks(), key=lambda chunk: chunk.source):
            text = corpus.text(chunk)
            if not text.endswith("\n") and chunk.end < corpus.source(chunk.source).size:
                pieces.append(chunk)
                continue
            if pieces:
                self._note_long_line(tallies, corpus, [*pieces, chunk], keep)
            text = clean(text).replace("\r\n", "\n").removesuffix("\n")
            if not self._can_pass_over_chunks or self._find(text):
                lines = islice(enumerate(text.split("\n")), 1 if pieces else 0, None)
                _note(tallies.matching, chunk, [place for place, line in lines if self._find(line)], keep)
            pieces = []
        return tallies

    def _note_long_line(
        self, tallies: Tallies, corpus: Corpus, pieces: list[IndexedChunk], keep: int
    ) -> None:
        """Matches the line that starts the first of some chunks and ends in the last."""
        first = pieces[0]
        source = corpus.source(first.source)
        if pieces[-1].end - first.start > _LONGEST_LINE:
            raise CtxtopError(
                f"Line {first.line:,} of {source.name} is longer than the {byte_size(_LONGEST_LINE)} that "
                "--regex can match. Search for words, or choose other sources with --source."
            )
        encoding = source.encoding
        line = encoding.decode(corpus.stored_bytes(first.source, first.start, pieces[-1].end)).partition(
            "\n"
        )[0]
        if span := self.span_in(line):
            offset = first.start + encoding.size(line[: span[0]])
            chunk = next(piece for piece in reversed(pieces) if piece.start <= offset)
            column = len(encoding.decode(corpus.stored_bytes(chunk.source, chunk.start, offset)))
            end = min(column + span[1] - span[0], len(corpus.text(chunk).partition("\n")[0]))
            tallies.matching.setdefault(chunk.source, Tally()).add(chunk, [0], keep, (column, end))

    def _find(self, text: str) -> tuple[int, int] | None:
        try:
            found = self._search(text, timeout=_PATTERN_SECONDS * (1 + len(text) / _LONG_LINE))
        except TimeoutError as error:
            raise CtxtopError(
                "The regular expression takes too long. Avoid repeats within repeats, and on very long lines "
                "bound a repeat: .{0,200} in place of .*"
            ) from error
        return found.span() if found else None


def _stored_column(line: str, column: int) -> int:
    """Where a column of a cleaned line is in the line itself."""
    if "\x1b" in line or "\ufeff" in line:
        for hidden in re.finditer(f"{ESCAPE}|\ufeff", line):
            if hidden.start() > column:
                break
            column += len(hidden[0])
    return column


def _with_one_try_a_line(pattern: str) -> str:
    """Makes `error.*88421` give up on a line once it has failed from the first `error`.

    No later one could succeed, and trying them all takes quadratic time. That holds only where the start has
    a fixed length, and the pattern is not a choice of several.
    """
    parts = [part[0] for part in _PATTERN_PART.finditer(pattern)]
    depths = list(accumulate((part == "(") - (part == ")") for part in parts))
    is_choice = any(part == "|" and not depth for part, depth in zip(parts, depths, strict=True))
    if is_choice or min(depths) < 0 or depths[-1] or parts[-1] == "\\":
        return pattern
    for place, part in enumerate(parts):
        if parts[place : place + 2] in ([".", "*"], [".", "+"]):
            return f"{''.join(parts[:place])}(?:{''.join(parts[place:])}|.*(*SKIP)(*FAIL))"
        if part.startswith(("(", "*", "+", "?", "{")):
            break
    return pattern


def _written_out_size(pattern: str) -> int:
    """How many parts a pattern has once each repeat is written out as often as it must match."""
    groups = [0]  # The size so far of each group that is open.
    last = 0  # The size of what a repeat would apply to.
    for part in _PATTERN_PART.finditer(pattern):
        if part[0] == "(":
            groups.append(0)
        elif part[0] == ")" and len(groups) > 1:
            last = groups.pop() + 1
            groups[-1] += last
        elif part[0] == "+" or part["least"] is not None:
            # One more copy stands for all the optional turns.
            copies = 2 if part[0] == "+" else max(int(part["least"] or 0) + bool(part["open"]), 1)
            groups[-1] += last * (copies - 1)
            last *= copies
        elif not (part[0].isspace() or part[0].startswith("(?#")):  # A repeat can reach back over these.
            last = 1
            groups[-1] += 1
    return sum(groups)
