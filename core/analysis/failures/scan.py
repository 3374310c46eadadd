"""Picks the lines worth a close look out of an output of any size."""

import os
from collections import deque
from collections.abc import Iterator
from typing import BinaryIO

from ctxtop.core.analysis.failures import roles
from ctxtop.core.analysis.failures.finding import Line
from ctxtop.core.base.decoding import clean

_PAGE_BYTES = 1 << 18
_LINES_BEFORE, _LINES_AFTER = 30, 60
_EDGE_LINES = 30
_MOST_NEIGHBOURS = 50_000  # Past this, a log that is full of errors has them read without their neighbours.


class Scan:
    """The lines near a hint of failure. Plain searches find those far sooner than the rules would."""

    def __init__(self, output: BinaryIO) -> None:
        self._output = output
        self.first: list[Line] = []
        self.last: deque[Line] = deque(maxlen=_EDGE_LINES)

    def __iter__(self) -> Iterator[Line]:
        number, given, until, neighbours = 1, 0, 0, 0
        for page in self._pages():
            lines = page.removesuffix(b"\n").split(b"\n")
            wanted = set(range(min(until - number + 1, len(lines))))
            for at in _hinted_lines(page.lower()):
                if neighbours + len(wanted) < _MOST_NEIGHBOURS:
                    start = max(at - _LINES_BEFORE, until - number, 0)
                    wanted.update(range(start, min(at + _LINES_AFTER + 1, len(lines))))
                    until = number + at + _LINES_AFTER
                wanted.add(at)
            neighbours += len(wanted)
            yield from (_line(number + at, lines[at]) for at in sorted(wanted) if number + at > given)
            self.first = self.first or [
                _line(at, line) for at, line in enumerate(lines[:_EDGE_LINES], number)
            ]
            self.last.extend(_line(number + at, lines[at]) for at in range(len(lines))[-_EDGE_LINES:])
            # A page that ends inside a line longer than itself is followed by more of the same line.
            given, number = number + len(lines) - 1, number + page.count(b"\n")

    def _pages(self) -> Iterator[bytes]:
        self._output.seek(0)
        while page := self._output.read(_PAGE_BYTES):
            if 0 < (end := page.rfind(b"\n") + 1) < len(page):
                self._output.seek(end - len(page), os.SEEK_CUR)
                page = page[:end]
            yield page


def _hinted_lines(page: bytes) -> Iterator[int]:
    """Counted from 0."""
    starts = set()
    for hint in roles.HINTS:
        at = page.find(hint)
        while at >= 0:
            starts.add(page.rfind(b"\n", 0, at) + 1)
            end = page.find(b"\n", at)
            at = page.find(hint, end) if end >= 0 else -1
    line = previous = 0
    for start in sorted(starts):
        line, previous = line + page.count(b"\n", previous, start), start
        yield line


def _line(number: int, data: bytes) -> Line:
    # A carriage return redraws a progress line, and only the last drawing stays on a screen.
    text = data.rstrip().rpartition(b"\r")[2][:4000].decode(errors="surrogateescape")
    return Line(number, clean(text).rstrip())
