"""How context-mode cuts a chunk's text down for a reply. It counts characters in UTF-16 units."""

import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from ctxtop.core.search.context_mode.terms import js_length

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
