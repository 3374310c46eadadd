"""Looking at the ends of a file, which may hold its records on lines, in one document or in a database."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from ctxtop.core.agents.reading.lines import MAX_LINE_BYTES, decode_line, first_lines
from ctxtop.core.agents.session_files import stamp_of
from ctxtop.core.model.records import Location

_SNIFFED_LINES = 50
_END_BYTES = 1 << 15
_SQLITE = b"SQLite format 3\0"
_ANY_OBJECT = msgspec.json.Decoder(dict)


def is_database(path: Path) -> bool:
    with open(path, "rb", buffering=0) as file:
        return file.read(len(_SQLITE)) == _SQLITE


def is_json_lines(path: Path) -> bool:
    """Whether the file has objects on several lines. It may then be huge, and is not read as a whole."""
    objects = 0
    for line in first_lines(path, _SNIFFED_LINES):
        start, end = line[:16].removeprefix(codecs.BOM_UTF8).lstrip(b"\0"), line[-16:].rstrip()
        if not objects and end.endswith((b"{", b"[")):
            return False
        objects += start.startswith((b'{"', b'{ "')) and end.endswith(b"}")
        if objects > 1:
            return True
    return False


def first_records(path: Path) -> Iterator[dict[str, Any]]:
    """The objects on a file's first lines."""
    return (record for line in first_lines(path, _SNIFFED_LINES) for record in decode_line(line, _ANY_OBJECT))


def written_since(paths: Iterable[Path], since: float) -> list[Location]:
    """Those of the files that were written at or after a time."""
    return [Location(path) for path in paths if stamp_of(str(path))[0] >= since * 1e9]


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
