"""Cuts a passage out of its text with what belongs to it: a stack trace, a paragraph, a function's head."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from ctxtop.core.base.decoding import ESCAPE, clean, fold, unescape
from ctxtop.core.search.engine import Match
from ctxtop.core.search.matcher import DEFINITION, Fit, Occurrence, Passage, Query, ScoredText, Term

_DEFINITION = re.compile(rf"{DEFINITION}[\w(<]")
# How a log's lines start: with a date, an address, a JSON object or a level.
_RECORD = re.compile(
    r'\[?(?:\d+[-:./ ]?\d|(?:[A-Z][a-z]{2} ){1,2} ?\d+ \d|(?:INFO|WARN|WARNING|ERROR|DEBUG|FATAL)\b)|\{"'
)
_FRAME = re.compile(r"\s+(?:at \S|File \"|from \S+:\d|\d+: \S|/\S+:\d)|\S+:\d+: in ")
_TRACE_GOES_ON = re.compile(r"Caused by|Traceback|stack backtrace|E {3}|\S+:\d+: in ")
_ABOVE_A_DEFINITION = ("@", "#", "//", "/*", "*")
_LIST_ITEM = re.compile(r"\s*(?:[-*+|]|\d+\.) ")
# A colour code, or a character that JSON has written as one or two `\u` escapes.
_ANY_ESCAPE = rf"{ESCAPE}|\\u[dD][89abAB][0-9a-fA-F]{{2}}\\u[0-9a-fA-F]{{4}}|\\u[0-9a-fA-F]{{4}}"
_PIECE = re.compile(r".{1,500}[^ ]*")  # It ends before a space, so it folds as it would within its line.
_LEAST_PIECE = 70  # Bytes. Less of a long line is not worth showing.
_LONGEST_UNIT = 30  # Lines of a function, a paragraph or a list item that is kept whole.
_NEIGHBOURS = (2, 8)  # The most lines before and after a match.
_SENTENCE_END = re.compile(r"[.!?] +|[。！？]")


class Room(NamedTuple):
    """The bytes that a slice may take."""

    usual: int = 240
    line: int = 360  # To keep a line in one piece.
    whole: int = 600  # The same for a paragraph or a function.
    trace: int = 900  # The same for a stack trace.
    fill: bool = False  # Spend all of `usual`, even on the neighbours of a log's line.


class Cut(NamedTuple):
    """Positions in the text's own characters."""

    start: int
    end: int
    match: int
    match_end: int
    head: str = ""  # The first line of the function or the trace that it is part of, if that is left out.


class Slice(NamedTuple):
    """The part of a text that answers a query best."""

    text: str
    start: int  # In characters, as is `end`.
    end: int
    line: int  # Of the match, from 1.
    match: Match
    missing: tuple[str, ...]  # The keywords that the whole text lacks.
    cut_before: bool  # It starts in the middle of a line.
    cut_after: bool


def best_slice(
    text: str, query: Query, folded: bytes | None = None, weights: Mapping[Term, float] | None = None
) -> Slice | None:
    """Returns None if the text has none of the keywords. Pass `folded` if `fold(text)` is at hand."""
    weights = weights or dict.fromkeys(query.keywords, 1.0)
    scored = ScoredText(fold(text) if folded is None else folded, query, weights)
    if not scored.found:
        return None
    passage = scored.passages()[0]
    start, end, at, *_ = cut_passage(text, scored.folded, passage, Room())
    missing = tuple(term.word for term in query.keywords if term not in scored.found)
    return Slice(
        text=shown(text[start:end], query.keywords),
        start=start,
        end=end,
        line=text.count("\n", 0, at) + 1,
        match="partial" if missing else match_kind(scored, passage),
        missing=missing,
        cut_before=start > 0 and text[start - 1] != "\n",
        cut_after=end < len(text) and text[end - 1] != "\n",
    )


def match_kind(scored: ScoredText, passage: Passage) -> Match:
    """Returns how well a text has the keywords that it has."""
    if not scored.found:
        return "name"
    fits = (max(occurrence.fit for occurrence in found) for found in scored.found.values())
    worst = min([passage.anchor.fit, *fits])
    if worst is Fit.EXACT:
        return "words"
    return "approximate" if worst is Fit.FORM else "part"


def cut_passage(text: str, folded: bytes, passage: Passage, room: Room) -> Cut:
    """Returns the slice of `text` for a passage of its folded form."""
    lines = _Lines(text)
    number, low, high = (
        min(folded.count(b"\n", 0, at), lines.last)
        for at in (passage.anchor.start, passage.start, passage.end)
    )
    line = lines.text[number]
    line_start = folded.rfind(b"\n", 0, passage.anchor.start) + 1
    match = span = _unfold(line, passage.anchor.start - line_start, passage.anchor.end - line_start)
    if lines.size(number, number) > room.line:
        span = _unfold(line, max(passage.start - line_start, 0), passage.end - line_start)
    return lines.cut(number, match, span, (low, high), room)


def cut_line(text: str, number: int, match: tuple[int, int], room: Room) -> Cut:
    """Returns the slice of `text` for some characters of a line, which is counted from 0."""
    return _Lines(text).cut(number, match, match, (number, number), room)


def position_in(text: str, folded: bytes, occurrence: Occurrence) -> int:
    """Returns where in `text` an occurrence in its folded form starts."""
    lines = text.split("\n")[: folded.count(b"\n", 0, occurrence.start) + 1]
    column = occurrence.start - folded.rfind(b"\n", 0, occurrence.start) - 1
    return sum(len(line) + 1 for line in lines[:-1]) + _unfold(lines[-1], column, column)[0]


def shown(text: str, terms: Sequence[Term]) -> str:
    r"""Returns a slice for reading. `\u` escapes are spelled out only where they hide a term."""
    text = clean(text).replace("\r\n", "\n").rstrip("\r\n")
    spelled = unescape(text)
    if spelled != text:
        literal = fold(text.replace("\\", "/"))
        folded = fold(text)
        if any(term.needle in folded and term.needle.replace(b"\\", b"/") not in literal for term in terms):
            return spelled
    return text


def is_record(line: str) -> bool:
    """Whether a line looks like one of a log, which stands for itself."""
    return bool(_RECORD.match(line))


class _Lines:
    """Ranges of lines are `(first, last)`, counted from 0."""

    def __init__(self, text: str) -> None:
        self._length = len(text)
        self.text = text.removesuffix("\n").split("\n")
        self.last = len(self.text) - 1
        self.offsets = [0, *accumulate(len(line) + 1 for line in self.text)]
        self._plain = self.text
        self._sizes = self.offsets
        if not text.isascii() or "\x1b" in text or "\r" in text:
            self._plain = [clean(line).rstrip("\r") for line in self.text]
            self._sizes = [0, *accumulate(len(line.encode(errors="replace")) + 1 for line in self._plain)]

    def size(self, first: int, last: int) -> int:
        return self._sizes[last + 1] - self._sizes[first]

    def cut(
        self,
        number: int,
        match: tuple[int, int],
        span: tuple[int, int],
        keywords: tuple[int, int],
        room: Room,
    ) -> Cut:
        """`match` and the `span` around it are columns of the line. `keywords` is a range of lines."""
        line = self.text[number]
        offset = self.offsets[number]
        head = ""
        if self.size(number, number) <= room.line:
            first, last, head = self._around(number, keywords, room)
            start = self.offsets[first]
            end = self.offsets[last + 1]
            if room.fill:
                end = self._into_next_line(last, room.usual - self.size(first, last)) or end
        else:
            size = room.usual or Room().usual
            low, high = _window(line, span if _size(line[slice(*span)]) <= size else match, size)
            start = offset + low
            end = self.offsets[number + 1] if high == len(line) else offset + high
        return Cut(start, min(end, self._length), offset + match[0], offset + match[1], head)

    def _into_next_line(self, last: int, spare: int) -> int | None:
        """Returns where to stop in the paragraph that follows, if it is one long line and there is room."""
        number = next((at for at in range(last + 1, self.last + 1) if self._indent(at) >= 0), None)
        if number is None or spare < _LEAST_PIECE or is_record(self._plain[number]):
            return None
        line = self.text[number]
        _, end = _window(line, (0, 0), spare - (number - last))
        return self.offsets[number] + end if end < len(line) else None

    def _around(self, number: int, keywords: tuple[int, int], room: Room) -> tuple[int, int, str]:
        """Returns the first and last line of a slice, and its `Cut.head`.

        The slice grows from the line to its unit, then to the keywords close by, then to its neighbours.
        """
        span = (number, number)
        trace = self._trace(number)
        record = not trace and is_record(self._plain[number])
        function = None if trace or record else self._function(number)
        if trace:
            span = self._grown(span, trace, room.trace)
        elif record:
            span = self._grown(span, self._extent(number, lambda at: self._indent(at) > 0), room.whole)
        else:
            units = (function, self._paragraph(number), self._list_item(number))
            span = next((unit for unit in units if unit and self._fits(unit, room.whole)), span)
        if room.fill or not (trace or record):
            span = self._grown(span, keywords, room.usual)
            if function and self.size(function[0], span[1]) <= room.usual:
                span = (min(span[0], function[0]), span[1])
            # An indented line needs its lead-in. What a definition or a heading introduces comes after it.
            leads = bool(_DEFINITION.match(self._plain[number])) or self._plain[number].startswith("#")
            if not room.fill and not re.match(r"[\sa-z]", self._plain[span[0]]):
                leads = True
            before, after = (self.last, self.last) if room.fill else _NEIGHBOURS
            bounds = (span[0] if leads else max(span[0] - before, 0), min(span[1] + after, self.last))
            span = self._grown(span, bounds, room.usual)
        first, last = span
        while first < number and not self._plain[first].strip():
            first += 1
        while last > number and not self._plain[last].strip():
            last -= 1
        opening = None
        if trace:
            opening = trace[0]
        elif function:
            opening = self._definition(number)
        head = self._plain[opening].strip() if opening is not None and opening < first else ""
        return first, last, head

    def _fits(self, unit: tuple[int, int], room: int) -> bool:
        return self.size(*unit) <= room and unit[1] - unit[0] < _LONGEST_UNIT

    def _grown(self, span: tuple[int, int], bounds: tuple[int, int], room: int) -> tuple[int, int]:
        """Takes three lines after for each one before, as an answer tends to follow its subject."""
        first, last = span
        while True:
            before = (first, last)
            for forward in (True, True, True, False):
                if forward and last < bounds[1] and self.size(first, last + 1) <= room:
                    last += 1
                elif not forward and first > bounds[0] and self.size(first - 1, last) <= room:
                    first -= 1
            if (first, last) == before:
                return first, last

    def _extent(self, number: int, continues: Callable[[int], bool]) -> tuple[int, int]:
        """Returns the run of lines around one, given which lines continue the one before them."""
        first = last = number
        while first and continues(first):
            first -= 1
        while last < self.last and continues(last + 1):
            last += 1
        return first, last

    def _indent(self, number: int) -> int:
        """Returns the width of a line's indentation, or -1 if the line is blank."""
        line = self._plain[number]
        return len(line) - len(line.lstrip()) if line.strip() else -1

    def _paragraph(self, number: int) -> tuple[int, int]:
        return self._extent(number, lambda at: min(self._indent(at - 1), self._indent(at)) >= 0)

    def _list_item(self, number: int) -> tuple[int, int] | None:
        item = self._extent(number, lambda at: self._indent(at) > 0 and not _LIST_ITEM.match(self._plain[at]))
        return item if _LIST_ITEM.match(self._plain[item[0]]) else None

    def _trace(self, number: int) -> tuple[int, int] | None:
        def continues(at: int) -> bool:
            line = self._plain[at]
            # Python names the exception below the frames. Java and JavaScript do above, after the log's line.
            names_it = re.match(r"[\w.$]*(?:Error|Exception|Interrupt|Exit)\b|[\w.]+\.[A-Z]\w+(?::|$)", line)
            follows = self._indent(at - 1) > 0 or is_record(self._plain[at - 1])
            return self._indent(at) > 0 or bool(_TRACE_GOES_ON.match(line) or (names_it and follows))

        first, last = self._extent(number, continues)
        return (first, last) if any(map(_FRAME.match, self._plain[first : last + 1])) else None

    def _definition(self, number: int) -> int | None:
        """Returns the line that starts the function or the class around this one."""
        depth = self._indent(number) + 1
        for at in range(number, -1, -1):
            if 0 <= self._indent(at) < depth and not self._plain[at].lstrip().startswith(")"):
                if _DEFINITION.match(self._plain[at]):
                    return at
                depth = self._indent(at)
        return None

    def _function(self, number: int) -> tuple[int, int] | None:
        if (head := self._definition(number)) is None:
            return None
        first = head
        last = head
        depth = self._indent(head)
        while first and self._plain[first - 1].lstrip().startswith(_ABOVE_A_DEFINITION):
            first -= 1
        for at in range(head + 1, self.last + 1):
            if self._indent(at) > depth or self._plain[at].lstrip().startswith((")", "}")):
                last = at
            elif self._indent(at) >= 0:
                break
        return first, max(last, number)


def _size(text: str) -> int:
    return len(clean(text).encode(errors="replace"))


def _boundaries(line: str) -> Sequence[int]:
    """Returns where a line can be cut without splitting an escape. Folded length only grows along these."""
    cuts: list[int] = []
    start = 0
    for escape in re.finditer(_ANY_ESCAPE, line) if "\x1b" in line or "\\u" in line else ():
        cuts += range(start, escape.start() + 1)
        start = escape.end()
    rest = range(start, len(line) + 1)
    return [*cuts, *rest] if cuts else rest


def _unfold(line: str, start: int, end: int) -> tuple[int, int]:
    """Returns a range of the folded line as a range of the line.

    Finding it takes many trials, so a long line is first narrowed down to the pieces that hold the range.
    """
    pieces = [line] if "\x1b]" in line else _PIECE.findall(line)  # A terminal's link can hold spaces.
    starts = [0, *accumulate(len(fold(piece)) for piece in pieces[:-1])]
    low = bisect_right(starts, start) - 1
    high = max(bisect_left(starts, end), low + 1)
    first, last = _unfold_by_trial("".join(pieces[low:high]), start - starts[low], end - starts[low])
    skipped = sum(map(len, pieces[:low]))
    return skipped + first, skipped + last


def _unfold_by_trial(line: str, start: int, end: int) -> tuple[int, int]:
    cuts = _boundaries(line)
    if line.isascii() and isinstance(cuts, range):
        return min(start, len(line)), min(end, len(line))

    def folded_length(cut: int) -> int:
        return len(fold(line[:cut]))

    first = cuts[max(bisect_right(cuts, start, key=folded_length) - 1, 0)]
    return first, cuts[min(bisect_left(cuts, end, key=folded_length), len(cuts) - 1)]


def _window(line: str, span: tuple[int, int], room: int) -> tuple[int, int]:
    """Returns part of a long line around a span of it, from the start of a sentence if one is close."""
    cuts = _boundaries(line)
    (first, last) = span
    spare = max(room - _size(line[first:last]), 48)
    lead = max(spare // 2, spare - _size(line[last : last + spare]))
    start = cuts[bisect_left(cuts, True, key=lambda cut: _size(line[cut:first]) <= lead)]
    if start and (sentence := _SENTENCE_END.search(line, start, first)):
        start = sentence.end()
    spare -= _size(line[start:first])
    return start, cuts[bisect_left(cuts, True, key=lambda cut: _size(line[last:cut]) > spare) - 1]
