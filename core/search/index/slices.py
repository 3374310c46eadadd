"""Cuts the few lines around a match out of a chunk."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from ctxtop.core.base.decoding import ESCAPE, clean, fold, unescape

SLICE_BYTES = 240
WHOLE_BYTES = 360  # A line or a section up to this size is not cut.


class Cut(NamedTuple):
    """Positions in the chunk's own characters."""

    start: int
    end: int
    match: int
    whole_lines: bool


def cut_around(text: str, folded: bytes, at: int, length: int, *, prose: bool) -> Cut:
    """The slice of `text` that holds what is at `at` in its folded form."""
    lines = text.split("\n")
    number = min(folded.count(b"\n", 0, at), len(lines) - 1)
    line, offset = lines[number], _offset(lines, number)
    column = at - folded.rfind(b"\n", 0, at) - 1
    first, last = _unfold(line, column, column + length)
    if prose and _size(text) <= WHOLE_BYTES:
        low, high = 0, len(lines) - 1
    elif _size(line) <= WHOLE_BYTES:
        # A record such as a log line starts where it starts. Prose and indented lines need their lead-in.
        low, high = _with_neighbours(lines, number, look_back=prose or line[:1] in (" ", "\t"))
    else:
        start, end = _window(line, first, last)
        return Cut(offset + start, offset + end, offset + first, False)
    while low < number and not lines[low].strip():
        low += 1
    while high > number and not lines[high].strip():
        high -= 1
    return Cut(_offset(lines, low), min(_offset(lines, high + 1), len(text)), offset + first, True)


def shown(text: str, needles: list[bytes]) -> str:
    r"""A slice for reading. `\u` escapes are spelled out only where they hide a term."""
    text = clean(text).replace("\r\n", "\n").rstrip("\r\n")
    spelled = unescape(text)
    if spelled != text:
        literal, folded = fold(text.replace("\\", "/")), fold(text)
        if any(needle in folded and needle.replace(b"\\", b"/") not in literal for needle in needles):
            return spelled
    return text


def _offset(lines: list[str], number: int) -> int:
    return sum(map(len, lines[:number])) + number


def _size(text: str) -> int:
    return len(clean(text).encode(errors="replace"))


def _with_neighbours(lines: list[str], number: int, *, look_back: bool) -> tuple[int, int]:
    low = high = number
    room = SLICE_BYTES - _size(lines[number])
    while True:
        before = (low, high)
        if high + 1 < len(lines) and (cost := _size(lines[high + 1]) + 1) <= room:
            high, room = high + 1, room - cost
        if look_back and low and (cost := _size(lines[low - 1]) + 1) <= room:
            low, room = low - 1, room - cost
        if (low, high) == before:
            return low, high


def _boundaries(line: str) -> Sequence[int]:
    """Where the line can be cut without splitting an escape. Between these, folded length only grows."""
    if "\x1b" not in line and "\\" not in line:
        return range(len(line) + 1)
    unit = rf"{ESCAPE}|\\u[dD][89abAB][0-9a-fA-F]{{2}}\\u[0-9a-fA-F]{{4}}|\\u[0-9a-fA-F]{{4}}|."
    return [0, *(found.end() for found in re.finditer(unit, line, re.DOTALL))]


def _unfold(line: str, start: int, end: int) -> tuple[int, int]:
    """A range of the folded line as a range of the line."""
    cuts = _boundaries(line)

    def folded_length(cut: int) -> int:
        return len(fold(line[:cut]))

    first = cuts[max(bisect_right(cuts, start, key=folded_length) - 1, 0)]
    return first, cuts[min(bisect_left(cuts, end, key=folded_length), len(cuts) - 1)]


def _window(line: str, first: int, last: int) -> tuple[int, int]:
    """Part of a long line, with the match in the middle."""
    cuts = _boundaries(line)
    room = max((SLICE_BYTES - _size(line[first:last])) // 2, 24)
    start = cuts[bisect_left(cuts, True, key=lambda cut: _size(line[cut:first]) <= room)]
    end = cuts[bisect_left(cuts, True, key=lambda cut: _size(line[last:cut]) > room) - 1]
    return start, end
