"""Looking at the two ends of a file, to tell what it is or to find a late record."""

import codecs
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from ctxtop.core.agents.reading.opening import MAX_LINE_BYTES, LineTooLong, lines_of, open_bytes

SNIFFED_LINES = 50
_FIRST_STEP_BYTES = 16 << 10
_LONGEST_STEP_BYTES = 16 << 20
_SQLITE = b"SQLite format 3\0"


def first_lines(path: Path, most: int) -> Iterator[bytes]:
    return itertools.islice(lines_of(path), most)


def lines_with(mark: bytes, path: Path) -> Iterator[bytes]:
    """The lines that hold `mark`, from last to first."""
    return (line for line in last_lines(path) if mark in line)


def last_lines(path: Path) -> Iterator[bytes]:
    """The file's lines from last to first, read only as far as they are wanted."""
    with open_bytes(path) as file:
        end = file.seek(0, os.SEEK_END)
        step = _FIRST_STEP_BYTES
        unfinished = b""  # The end of a line whose start has not been read yet.
        while end:
            if len(unfinished) > MAX_LINE_BYTES:
                raise LineTooLong(path)
            start = file.seek(max(0, end - step))
            unfinished, *lines = (file.read(end - start) + unfinished).split(b"\n")
            yield from reversed(lines)
            end = start
            step = min(step * 2, _LONGEST_STEP_BYTES)
        yield unfinished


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
