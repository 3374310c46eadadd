"""Looking at the two ends of a file, to tell what it is and to describe it without reading all of it."""

import codecs
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ctxtop.core.agents.reading.opening import MAX_LINE_BYTES, LineTooLong, lines_of, open_bytes

SNIFFED_LINES = 50
NAME_SEARCH_BYTES = 1 << 20
_LONGEST_NAME_LINE = 1024
_END_BYTES = 1 << 15
_SQLITE = b"SQLite format 3\0"


def first_lines(path: Path, most: int) -> Iterator[bytes]:
    return itertools.islice(lines_of(path), most)


def lines_with(mark: bytes, path: Path) -> Iterator[bytes]:
    """The lines that hold `mark`, from last to first."""
    return (line for line in last_lines(path) if mark in line)


def late_short_lines(path: Path, reach: int = NAME_SEARCH_BYTES) -> Iterator[bytes]:
    """From last to first, the lines near the end that are short enough to hold just the session's name."""
    passed = 0
    for line in last_lines(path):
        passed += len(line) + 1
        if passed > reach:
            return
        if len(line) < _LONGEST_NAME_LINE:
            yield line


def last_lines(path: Path, end: int | None = None) -> Iterator[bytes]:
    """The file's lines from last to first, read only as far as they are wanted.

    In a plain file, `end` is a byte offset to take for its end.
    """
    with open_bytes(path) as file:
        position, step, carried = file.seek(0, os.SEEK_END) if end is None else end, 1 << 14, b""
        while position:
            if len(carried) > MAX_LINE_BYTES:
                raise LineTooLong(path)
            start = max(0, position - step)
            file.seek(start)
            data = file.read(position - start) + carried
            stop = len(data)
            while (cut := data.rfind(b"\n", 0, stop)) >= 0:
                yield data[cut + 1 : stop]
                stop = cut
            position, step, carried = start, min(step * 2, 1 << 24), data[:stop]
        yield carried


def last_match(path: Path, pattern: bytes) -> re.Match[bytes] | None:
    """The last match in a file, which is read from its end and only as far as is needed."""
    with open(path, "rb") as file:
        size, span = file.seek(0, os.SEEK_END), _END_BYTES
        while True:
            file.seek(max(0, size - span))
            found = list(re.finditer(pattern, file.read(span)))
            if found or span >= min(size, MAX_LINE_BYTES):
                return found[-1] if found else None
            span *= 4


def is_database(path: Path) -> bool:
    with open(path, "rb", buffering=0) as file:
        return file.read(len(_SQLITE)) == _SQLITE


def is_json_lines(path: Path) -> bool:
    """Whether the file has objects on several lines. It may then be huge, and is not read as a whole."""
    objects = 0
    try:
        for line in first_lines(path, SNIFFED_LINES):
            start = line[:16].removeprefix(codecs.BOM_UTF8).lstrip(b"\0")
            end = line[-16:].rstrip()
            if not objects and end.endswith((b"{", b"[")):
                return False
            objects += start.startswith((b'{"', b'{ "')) and end.endswith(b"}")
            if objects > 1:
                return True
    except LineTooLong:
        if objects or path.suffix != ".json":  # A document on one line has the larger limit of documents.
            raise
    return False
