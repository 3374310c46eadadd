"""Cuts a stream of text at headings, records and lines, under a hard size cap."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from ctxtop.core.base.decoding import Encoding, clean

MAX_CHUNK_BYTES = 4096
# Where a line must be cut, the next chunk repeats this many characters, so that no word is split in both.
OVERLAP = 256

_MARKS = re.compile(r"^\ufeff?(?:(#{1,6})[ \t]+(\S.*)| {0,3}(```+(?!.*`)|~~~))", re.MULTILINE)
_PROSE = (".md", ".markdown", ".mdx", ".mdc", ".qmd", ".rmd", ".txt")


class Chunk(NamedTuple):
    text: str
    start: int
    end: int
    line: int
    title: str


def has_headings(file: str | bytes | None) -> bool:
    """Whether a line that starts with `#` is a heading in a file of this name or suffix, or in piped text."""
    name = os.path.basename(os.fsdecode(file or "")).lower().removesuffix(".gz").removesuffix(".zst")
    return "." not in name or name.endswith(_PROSE)


def split(
    pieces: Iterable[str], encoding: Encoding, *, headings: bool, start: int = 0, line: int = 1
) -> Iterator[Chunk]:
    """The chunks cover the text in order, and do not depend on how it was divided into pieces."""
    outline = _Outline() if headings else None
    text = ""
    at = 0  # Where in `text` the next chunk starts.
    for piece in chain(pieces, [None]):
        kept = max(at - 1, 0)  # One character more tells whether `at` starts a line.
        text = text[kept:] + (piece or "")
        at -= kept
        while len(text) - at > (0 if piece is None else MAX_CHUNK_BYTES + 1):
            end, resume = _cut(text, at, encoding)
            if outline and (heading := outline.read(text, at, end)):
                end = resume = heading
            body = text[at:end]
            size = encoding.size(body)
            yield Chunk(body, start, start + size, line, outline.title if outline else "")
            start += size if resume == end else encoding.size(text[at:resume])
            line += body.count("\n")
            at = resume


def _cut(text: str, at: int, encoding: Encoding) -> tuple[int, int]:
    """Where this chunk ends and where the next one starts."""
    length = min(MAX_CHUNK_BYTES, len(text) - at)
    while (size := encoding.size(text[at : at + length])) > MAX_CHUNK_BYTES:
        length = length * MAX_CHUNK_BYTES // size
    limit = at + length
    if limit == len(text):
        return limit, limit
    if last_line := text.rfind("\n", at, limit) + 1:
        end = _record_start(text, at + length * 3 // 4, last_line)
        return end, end
    end = _after_separator(text, limit - 128, limit)
    return end, _after_separator(text, end - OVERLAP - 128, end - OVERLAP)


def _record_start(text: str, floor: int, last_line: int) -> int:
    """Keep a paragraph, a function or a stack trace together if it starts nearby."""
    blank = "\n\r\n" if text[last_line - 2 : last_line] == "\r\n" else "\n\n"
    if (found := text.rfind(blank, floor, last_line)) >= 0:
        return found + len(blank)
    start = last_line
    while start and text[start] in " \t":
        start = text.rfind("\n", floor, start - 1) + 1
    return start or last_line


def _after_separator(text: str, low: int, high: int) -> int:
    for separator in ("},", "><", ",", " "):
        if (found := text.rfind(separator, low, high)) >= 0:
            return found + (2 if separator == "}," else 1)
    return high


class _Outline:
    """The Markdown headings above the current position."""

    def __init__(self) -> None:
        self.title = ""
        self._headings: dict[int, str] = {}
        self._fence = ""

    def read(self, text: str, start: int, end: int) -> int | None:
        """Take in the marks up to the next heading, and return where that starts."""
        if all(text.find(mark, start, end) < 0 for mark in "#`~"):
            return None
        for mark in _MARKS.finditer(text, start, end):
            hashes, name, fence = mark.groups()
            if fence and not self._fence:
                self._fence = fence
            elif fence and fence.startswith(self._fence):
                self._fence = ""
            elif hashes and not self._fence:
                if mark.start() > start:
                    return mark.start()
                self._headings = {level: old for level, old in self._headings.items() if level < len(hashes)}
                self._headings[len(hashes)] = clean(name).strip()[:60]
                self.title = " > ".join(self._headings.values())
        return None
