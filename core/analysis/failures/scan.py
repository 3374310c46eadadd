"""Picks the lines worth a close look out of an output of any size."""

import os
import re
from collections import deque
from collections.abc import Iterator
from typing import BinaryIO

from ctxtop.core.analysis.failures import roles
from ctxtop.core.analysis.failures.finding import OutputLine
from ctxtop.core.base.decoding import clean

_PAGE_BYTES = 1 << 18
_LINES_BEFORE = 30
_LINES_AFTER = 60
_EDGE_LINES = 30
_TAIL_LINES = 10_000
# A log that is full of errors would take longer to sum up than to index. So after this many lines an error
# that differs from an earlier one only in its numbers is just counted, and later no error gets neighbours.
_CLOSELY_READ = 5000
_MOST_NEIGHBOURS = 30_000
_LINE_AND_COLUMN = re.compile(rb"\.[a-z]{1,6}:\d+:\d+: ")  # A linter's finding may have no other hint.
_WITH_DIGITS = re.compile(rb"\b[a-z]*+\d\w*+")


class Scan:
    """The lines in and around failures. Plain searches find those far sooner than the rules would."""

    def __init__(self, output: BinaryIO) -> None:
        self._output = output
        self._given = 0
        self._starts_failure: dict[bytes, bool] = {}
        self._neighbours_until = 0
        self.first: list[OutputLine] = []
        self.last: deque[OutputLine] = deque(maxlen=_EDGE_LINES)

    def __iter__(self) -> Iterator[OutputLine]:
        number = 1  # Of the page's first line.
        last_read = 0
        for page in self._pages():
            lines = page.removesuffix(b"\n").split(b"\n")
            wanted, read_to = self._wanted(page, lines, number)
            self._given += len(wanted)
            # A failure near the top of a page has neighbours on the page before.
            yield from (line for line in self.last if line.number > last_read and line.number in wanted)
            for place in sorted(wanted):
                if place > last_read and number <= place < number + len(lines):
                    yield _line(place, lines[place - number], wanted[place])
            last_read = max(last_read, min(read_to, number + len(lines) - 1))
            self.first = self.first or [
                _line(at, line) for at, line in enumerate(lines[:_EDGE_LINES], number)
            ]
            # A line that is longer than a page is known by its start.
            known = self.last[-1].number if self.last else 0
            ending = range(max(known + 1, number + len(lines) - _EDGE_LINES), number + len(lines))
            self.last.extend(_line(place, lines[place - number]) for place in ending)
            number += page.count(b"\n")

    def tail(self) -> list[OutputLine]:
        """Every line of an output of usual size, and the last ones of a larger."""
        lines: deque[tuple[int, bytes]] = deque(maxlen=_TAIL_LINES)
        number = 1
        for page in self._pages():
            numbered = enumerate(page.removesuffix(b"\n").split(b"\n"), number)
            if lines and lines[-1][0] == number:
                next(numbered)  # The rest of a line that is longer than a page.
            lines.extend(numbered)
            number += page.count(b"\n")
        return [_line(*line) for line in lines]

    def _wanted(self, page: bytes, lines: list[bytes], number: int) -> tuple[dict[int, int], int]:
        """The lines to read by number, each with how many it stands for, and the last line covered."""
        wanted = dict.fromkeys(range(number, self._neighbours_until + 1), 1)
        to_count: dict[int, bytes] = {}
        for at in _hinted_lines(page.lower()):
            shape = _WITH_DIGITS.sub(b"", lines[at][:300])
            is_new = shape not in self._starts_failure
            given = self._given + len(wanted)
            if is_new or given < _CLOSELY_READ:
                text = _line(0, lines[at]).text
                is_start = roles.role_of(text) in roles.FAILURE_STARTS
                self._starts_failure[shape] = is_start or roles.is_pointer(text)
            if not self._starts_failure[shape]:
                continue
            if given < (_MOST_NEIGHBOURS if is_new else _CLOSELY_READ):
                start = max(number + at - _LINES_BEFORE, self._neighbours_until)
                self._neighbours_until = number + at + _LINES_AFTER
                wanted |= dict.fromkeys(range(start, self._neighbours_until + 1), 1)
            else:
                to_count[number + at] = shape
        stand_ins: dict[bytes, int] = {}
        for place in sorted(to_count.keys() - wanted.keys()):
            stand_in = stand_ins.setdefault(to_count[place], place)
            wanted[stand_in] = wanted.get(stand_in, 0) + 1
        if len(self._starts_failure) > _MOST_NEIGHBOURS:
            self._starts_failure.clear()
        return wanted, max([0, *wanted, *to_count])

    def _pages(self) -> Iterator[bytes]:
        self._output.seek(0)
        while page := self._output.read(_PAGE_BYTES):
            if 0 < (end := page.rfind(b"\n") + 1) < len(page):
                self._output.seek(end - len(page), os.SEEK_CUR)
                page = page[:end]
            yield page


def _hinted_lines(page: bytes) -> Iterator[int]:
    """The lines of a page that have one of the hints of a failure, counted from 0."""
    starts = set()
    for hint in roles.HINTS:
        at = page.find(hint)
        while at >= 0:
            starts.add(page.rfind(b"\n", 0, at) + 1)
            end = page.find(b"\n", at)
            at = page.find(hint, end) if end >= 0 else -1
    starts.update(page.rfind(b"\n", 0, found.start()) + 1 for found in _LINE_AND_COLUMN.finditer(page))
    line = previous = 0
    for start in sorted(starts):
        line += page.count(b"\n", previous, start)
        previous = start
        yield line


def _line(number: int, data: bytes, repeats: int = 1) -> OutputLine:
    # A carriage return redraws a progress line, and only the last drawing stays on a screen.
    text = data.rstrip().rpartition(b"\r")[2][:4000].decode(errors="surrogateescape")
    return OutputLine(number, clean(text).rstrip(), repeats)
